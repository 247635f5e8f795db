"""The `dataset` section: where the recording comes from, and how it is cropped and split."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from striate.study.base import OneOrMore, Positive, Section, StudyPath


class Columns(Section):
    """A table's own names for its columns, where they are not the usual ones."""

    stimulus: str | None = None
    neuron: str | None = None
    response: str | None = None
    repeat: str | None = None
    time: str | None = None
    session: str | None = None
    subject: str | None = None
    family: str | None = None
    image_type: str | None = None
    split: str | None = None
    depth: str | None = None
    layer: str | None = None


class DataFile(Section):
    path: StudyPath
    variable: str | None = None  # or the sheet of a workbook, or the trial table of an NWB file
    axes: OneOrMore[Literal["repeat", "image", "time", "neuron", "y", "x", "rgb", "feature"]] | None = None
    columns: Columns = Columns()
    ignore: OneOrMore[str] | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None

    @classmethod
    def shorthand(cls) -> str:
        return "path"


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
    None: {"stimuli", "responses", "spikes", "onsets", "window", "stimulus_info", "neuron_info"}
    | {"degrees", "white", "background"},
}


class Dataset(Framing):
    name: Literal["cadena2019", "simulated"] | None = None
    split: Split | None = None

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
    stimulus_info: DataFile | None = None
    neuron_info: DataFile | None = None
    degrees: Positive | None = None
    white: Positive | None = None
    background: float | None = Field(None, ge=0, le=1)

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.name is None and not (self.stimuli and bool(self.responses) != bool(self.spikes)):
            raise ValueError('give "stimuli" and either "responses" or "spikes"; or "name": cadena2019 or simulated')
        if not self.spikes:
            self.refuse({"onsets", "window"}, 'applies only to "spikes"')
        elif not self.window or self.window[0] >= self.window[1]:
            raise ValueError('"spikes" needs a "window": [start, end] after each onset, in the unit of the times')
        foreign = set().union(*SOURCE_KEYS.values()) - SOURCE_KEYS[self.name]
        self.refuse(foreign, f"does not apply to {self.name or 'your own files'}")
        return self

    @property
    def framing(self) -> Framing:
        return Framing.model_construct(crop=self.crop, centre=self.centre)

    @property
    def files(self) -> list[Path]:
        """The user's files that the recording is read from."""
        given = [getattr(self, name) for name in type(self).model_fields]
        return [v.path if isinstance(v, DataFile) else v for v in given if isinstance(v, DataFile | Path)]
