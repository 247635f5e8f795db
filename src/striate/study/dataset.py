"""The `dataset` section: where the recording comes from, and how it is cropped and split."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from striate.study.base import Positive, Section, StudyPath


class DataFile(Section):
    path: StudyPath
    variable: str | None = None

    @classmethod
    def shorthand(cls) -> str:
        return "path"


class Split(Section):
    seed: NonNegativeInt = 0
    validation: float = Field(0.16, gt=0, lt=1)
    test: float = Field(0.2, gt=0, lt=1)

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together must be less than 1")
        return self


def _square(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


class Framing(Section):
    """The part of each image that models see."""

    crop: Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_square)] | None = None
    centre: tuple[float, float] | None = None


# The keys that belong to each source of a recording.
SOURCE_KEYS: dict[str | None, set[str]] = {
    "cadena2019": {"path", "url"},
    "simulated": {"n_images", "n_neurons", "seed"},
    None: {"stimuli", "responses", "degrees"},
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
    degrees: Positive | None = None

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.name is None and not (self.stimuli and self.responses):
            raise ValueError('give "stimuli" and "responses", or "name": cadena2019 or simulated')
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
