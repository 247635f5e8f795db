"""A study with `kind: movie`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt, field_validator, model_validator

from striate.registry import READOUTS
from striate.study.base import Name, OneOrMore, Positive, Section
from striate.study.dataset import Sides
from striate.study.files import DataFile, files_of
from striate.study.models import Readout
from striate.study.schema import BaseStudy

STATE_REPEATS = 10  # cortical state is followed in a sliding window of so many


class Clip(Section):
    """A further movie, with either its binned counts or the times at which it began."""

    movie: DataFile
    counts: DataFile | None = None
    onsets: OneOrMore[FiniteFloat] | DataFile | None = None

    @model_validator(mode="after")
    def _one_kind_of_response(self) -> Self:
        if bool(self.counts) == bool(self.onsets):
            raise ValueError('give either "counts", or "onsets" on the clock of the spike times')
        for role, file in files_of(self).items():
            file.refuse_all_but(role)
        return self


_SIMULATED_KEYS = {"n_neurons", "seconds", "seed"}


class MovieDataset(Section):
    name: Literal["simulated"] | None = None
    n_neurons: PositiveInt = 16
    seconds: int = Field(450, ge=30)
    seed: NonNegativeInt = 0

    movie: DataFile | None = None
    counts: DataFile | None = None
    spikes: DataFile | None = None
    onset: FiniteFloat = 0
    frame_rate: Positive | None = None
    bin_rate: Positive | None = None
    resize: int = Field(32, ge=1, le=128)
    repeats: Clip | None = None
    noise: Clip | None = None
    neuron_info: DataFile | None = None

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.name:
            self.refuse(set(type(self).model_fields) - _SIMULATED_KEYS - {"name"}, "does not apply to simulated")
            return self
        self.refuse(_SIMULATED_KEYS, "does not apply to your own files")
        if not (self.movie and bool(self.counts) != bool(self.spikes)):
            raise ValueError('give "movie" and either "counts" or "spikes"; or "name": simulated')
        if not self.spikes:
            self.refuse({"onset"}, 'applies only to "spikes"')
            if any(clip and clip.onsets for clip in (self.repeats, self.noise)):
                raise ValueError('"onsets" need "spikes"')
        for role, file in files_of(self).items():
            file.refuse_all_but(role)
        return self

    @property
    def files(self) -> list[Path]:
        parts = [self, *filter(None, (self.repeats, self.noise))]
        return sorted({file.path for part in parts for file in files_of(part).values()})


class Window(Section):
    """The part of each frame, and of the past, that models see."""

    size: Sides = (10, 10)  # in pixels of the resized frame
    centre: tuple[FiniteFloat, FiniteFloat] | None = None  # row and column, in the movie's own pixels
    history: int = Field(10, ge=1, le=200)
    components: PositiveInt | None = None


class Folds(Section):
    count: int = Field(10, ge=1, le=100)
    train_bins: int = Field(13_000, ge=200)
    test_bins: int = Field(8_000, ge=100)
    block_seconds: Positive = 30
    seed: NonNegativeInt = 0


class MovieModel(Section):
    name: Literal["linear", "fourier_power", "fourier_phase", "rbf_svm"]
    label: Name | None = None
    size: Sides | None = None  # of its window, if not the study's

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @property
    def called(self) -> str:
        return self.label or self.name


class MovieStudy(BaseStudy):
    kind: Literal["movie"]
    device: Literal["auto", "cpu"] = "auto"  # no movie model uses a GPU
    dataset: MovieDataset
    models: OneOrMore[MovieModel] = [MovieModel(name=name) for name in ("linear", "fourier_power", "rbf_svm")]
    readout: Readout = Field({}, validate_default=True)  # of every model but the SVM
    window: Window = Window()
    folds: Folds = Folds()
    min_rate: Annotated[float, Field(ge=0)] = 1.0  # spikes a second; slower cells enter no mean

    @field_validator("readout")
    @classmethod
    def _as_the_paper_unless_set(cls, readout: Readout) -> Readout:
        kind = READOUTS[readout.kind].load()(readout)
        if not kind.fits_movies or readout.solver != "exact":
            raise ValueError("a movie's features have no map, and its readouts are solved exactly")
        readout.refuse({"refit"}, "does not apply to a movie, whose readouts are always refitted")
        paper: dict[str, Any] = {"family": "poisson", "link": "exp"} if "link" in kind.settings else {}
        return readout.model_copy(update=paper | readout.model_dump(exclude_unset=True))

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        labels = [model.called for model in self.models]
        for label in labels:
            if labels.count(label) > 1:
                raise ValueError(f'two entries of "models" are both called "{label}". Give one a "label"')
        return self
