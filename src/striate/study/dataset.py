"""The `dataset` section: where the recording comes from, and how it is cropped and split."""

from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from striate.study.base import AnyNumber, OneOrMore, Positive, Section, StudyPath


class Columns(Section):
    """A table's own names for its columns, where they are not the usual ones."""

    stimulus: str | None = None
    neuron: OneOrMore[str] | None = None  # several, if it takes them all to tell neurons apart
    response: str | None = None
    repeat: str | None = None
    time: str | None = None
    session: str | None = None
    subject: str | None = None
    probe: str | None = None
    family: str | None = None
    image_type: str | None = None
    split: str | None = None
    depth: str | None = None
    layer: str | None = None


class Range(Section):
    """Both ends are included."""

    min: float = -inf
    max: float = inf


def _as_text(value: Any) -> Any:
    return "" if value is None else str(value) if isinstance(value, bool) else value


Value = Annotated[str, BeforeValidator(_as_text)]  # of a cell, however YAML read it


class DataFile(Section):
    path: StudyPath
    variable: str | None = None  # or the sheet of a workbook, or the trial table of an NWB file
    axes: OneOrMore[Literal["repeat", "image", "time", "neuron", "y", "x", "rgb", "feature"]] | None = None
    columns: Columns = Columns()
    ignore: OneOrMore[str] | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    select: dict[str, OneOrMore[Value] | Range] | None = None  # the rows to use, by their values in any columns
    # Each of the rest answers a question that a file may leave open.
    keep: OneOrMore[str] | None = None  # columns or variables that are neurons, though they look like something else
    blank: OneOrMore[Value] | None = None  # what stands in place of an image's name for a blank screen
    first: Literal[0, 1] | None = None  # the number of an array's first row
    order: Annotated[Literal["natural", "alphabetical"] | StudyPath, Field(union_mode="left_to_right")] | None = None
    missing: AnyNumber[float] | None = None  # the values that mean "no trial"
    zeros: Literal["real", "padding"] | None = None
    absent: Literal["zero", "missing"] | None = None  # what a trial with no value was

    @classmethod
    def shorthand(cls) -> str:
        return "path"

    @property
    def paths(self) -> list[Path]:
        return [self.path, self.order] if isinstance(self.order, Path) else [self.path]

    def refuse_all_but(self, role: str) -> None:
        """Refuse the settings that a file in this role would not act on."""
        self.refuse(set().union(*_FILE_KEYS.values()) - _FILE_KEYS.get(role, set()), f'does not apply to "{role}"')


_FILE_KEYS = {
    "responses": {"select", "keep", "blank", "first", "order", "missing", "zeros", "absent"},
    "spikes": {"select", "keep", "blank", "first", "zeros"},
    "onsets": {"select", "blank", "first"},
    "stimulus_info": {"select", "first", "order"},
    "neuron_info": {"select", "first"},
    "counts": {"keep", "missing", "zeros"},
    "features": {"first", "order"},
}


def files_of(section: Section) -> dict[str, DataFile]:
    return {role: value for role, value in section if isinstance(value, DataFile)}


class Split(Section):
    seed: NonNegativeInt = 0
    validation: float = Field(0.16, gt=0, lt=1)
    test: Annotated[float, Field(gt=0, lt=1)] | Literal["repeated"] = 0.2

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.validation + self.test_share >= 1:
            raise ValueError("validation and test together must be less than 1")
        return self

    @property
    def test_share(self) -> float:
        return 0.2 if self.test == "repeated" else self.test


def _square(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


Sides = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_square)]  # (height, width), or one for both


class Framing(Section):
    """The part of each image that models see."""

    crop: Sides | None = None
    centre: tuple[float, float] | None = None


# The keys that belong to each source of a recording.
SOURCE_KEYS: dict[str | None, set[str]] = {
    "cadena2019": {"path", "url"},
    "simulated": {"n_images", "n_neurons", "seed"},
    None: {"stimuli", "responses", "spikes", "onsets", "window", "overlap", "stimulus_info", "neuron_info"}
    | {"degrees", "white", "background"},
}


class Dataset(Framing):
    name: Literal["cadena2019", "simulated"] | None = None
    split: Split | None = None
    copies: Literal["together", "distinct"] | None = None  # images that are nearly the same inside the crop

    path: StudyPath | None = None
    url: str | None = None

    n_images: int = Field(7250, ge=50)
    n_neurons: PositiveInt = 166
    seed: NonNegativeInt = 0

    stimuli: DataFile | None = None
    responses: DataFile | None = None
    spikes: DataFile | None = None
    onsets: DataFile | None = None
    window: tuple[float, float] | None = None
    overlap: bool = False  # whether a spike may be counted for several presentations
    stimulus_info: DataFile | None = None
    neuron_info: DataFile | None = None
    degrees: Positive | None = None
    white: Positive | None = None
    background: float | None = Field(None, ge=0, le=1)

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @model_validator(mode="before")
    @classmethod
    def _templates_of_nwb(cls, value: Any) -> Any:
        """An NWB file may hold its own images."""
        spikes = value.get("spikes") if isinstance(value, dict) and not value.get("stimuli") else None
        path = spikes.get("path") if isinstance(spikes, dict) else spikes
        return value | {"stimuli": path} if str(path).lower().endswith(".nwb") else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.name is None and not (self.stimuli and bool(self.responses) != bool(self.spikes)):
            raise ValueError('give "stimuli" and either "responses" or "spikes"; or "name": cadena2019 or simulated')
        if not self.spikes:
            self.refuse({"onsets", "window", "overlap"}, 'applies only to "spikes"')
        elif not self.window or self.window[0] >= self.window[1]:
            raise ValueError('"spikes" needs a "window": [start, end] after each onset, in the unit of the times')
        foreign = set().union(*SOURCE_KEYS.values()) - SOURCE_KEYS[self.name]
        self.refuse(foreign, f"does not apply to {self.name or 'your own files'}")
        for role, file in files_of(self).items():
            file.refuse_all_but(role)
        return self

    @property
    def framing(self) -> Framing:
        return Framing.model_construct(crop=self.crop, centre=self.centre)

    @property
    def files(self) -> list[Path]:
        """The user's files that the recording is read from."""
        return [self.path] if self.path else [path for file in files_of(self).values() for path in file.paths]
