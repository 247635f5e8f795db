"""The `models` and `readout` sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from striate.registry import LIBRARY_NETWORK, MODELS, OWN_FEATURES, OWN_NETWORK, READOUTS, Registered
from striate.study.base import (
    AnyNumber,
    Name,
    OneOrMore,
    Positive,
    Section,
    StudyPath,
    beside_study_file,
    one_of,
    safe_name,
)
from striate.study.files import DataFile

GaborVariant = Literal[
    "base",
    "saturation",
    "cross_orientation",
    "tuned_surround",
    "untuned_surround",
    "saturated_cross_orientation",
    "saturated_tuned_surround",
    "saturated_untuned_surround",
]
GABOR_VARIANTS: tuple[GaborVariant, ...] = GaborVariant.__args__  # type: ignore[attr-defined]


class Readout(Section):
    kind: Annotated[str, one_of(READOUTS)] = "lasso"
    penalty: Literal["auto"] | Positive = "auto"
    solver: Literal["exact", "adam"] = "exact"
    family: Literal["auto", "poisson", "gaussian"] = "auto"
    link: Literal["elu", "exp"] = "elu"
    refit: bool | None = None  # on validation images too; a study does so wherever the kind can

    @classmethod
    def shorthand(cls) -> str:
        return "kind"

    @property
    def names_kind(self) -> bool:
        """If not, a study chooses one. Any of the lasso's settings names the lasso."""
        return bool(self.model_fields_set - {"refit"})

    @field_validator("penalty", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValueError:
            raise ValueError(f'must be a positive number or "auto", not {value!r}') from None

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        READOUTS[self.kind].load()(self).check()
        return self


class GaborGrid(Section):
    """Values to try. Any left out are the paper's."""

    k: OneOrMore[Positive] | None = None
    c: OneOrMore[Positive] | None = None
    alpha: OneOrMore[Positive] | None = None
    k_before_normalising: Positive = 0.6


class Core(Section):
    """The size and training of the depth ladder's cores."""

    width: int = Field(80, ge=4, le=1024)
    epochs: PositiveInt = 25
    members: int = Field(4, ge=1, le=100)
    decay: float = Field(2.5, ge=0, le=20)


class Normalisation(Section):
    """For each colour channel, or one for all, on a scale from 0 (black) to 1 (white)."""

    mean: OneOrMore[float]
    std: OneOrMore[Positive]

    @model_validator(mode="after")
    def _channels(self) -> Self:
        if {len(self.mean), len(self.std)} - {1, 3}:
            raise ValueError("mean and std each need one value or three")
        return self


class Model(Section):
    name: str
    factory: str | None = None
    features: DataFile | None = None
    normalise: Literal["zscore", "imagenet"] | Normalisation | None = None
    colour: bool | None = None  # by default, wherever the images and the model have it
    adapt: bool = False
    input_size: PositiveInt | None = None
    label: Name | None = None
    layers: OneOrMore[str] | None = None
    sizes: OneOrMore[Annotated[PositiveInt, Field(le=1024)]] | None = None
    weights: Annotated[Literal["pretrained", "random"] | StudyPath, Field(union_mode="left_to_right")] = "pretrained"
    controls: AnyNumber[Literal["random", "single_relu"]] = []
    init: Literal["pytorch", "kaiming"] = "pytorch"
    variants: Annotated[OneOrMore[GaborVariant], BeforeValidator(lambda v: GABOR_VARIANTS if v == "all" else v)] = [
        "base"
    ]
    grid: GaborGrid = GaborGrid()
    readout: Readout | None = None
    stages: OneOrMore[Annotated[int, Field(ge=1, le=4)]] = [1, 2, 3, 4]
    core: Core = Core()

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @property
    def called(self) -> str:
        return self.label or self.name.rpartition("/")[2]

    @property
    def kind(self) -> Registered:
        return (
            OWN_FEATURES if self.features else OWN_NETWORK if self.factory else MODELS.get(self.name, LIBRARY_NETWORK)
        )

    @field_validator("factory")
    @classmethod
    def _file_and_function(cls, factory: str | None, info: ValidationInfo) -> str | None:
        if factory is None:
            return None
        file, _, function = factory.rpartition(":")
        if not (file.endswith(".py") and function.isidentifier()):
            raise ValueError(f'"{factory}" must be a file and a function in it, like my_model.py:build')
        return f"{beside_study_file(Path(file), info)}:{function}"

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if self.name.startswith("hf/") and self.name.count("/") != 2:
            raise ValueError(f'"{self.name}" must be hf/ORG/NAME, like hf/facebook/dinov2-small')
        if self.label is None:
            safe_name(self.name.rpartition("/")[2])
        if (self.factory or self.features) and self.name in MODELS and not MODELS[self.name].load().has_weights:
            raise ValueError(f'"{self.name}" is a built-in model: choose another name')
        self.kind.load()().check(self.model_copy(update={"colour": self.colour or None}))  # any model can be grey
        return self


class Imagenet(Section):
    """Where ImageNet is. The other keys depart from the paper's recipe."""

    path: StudyPath
    processes: PositiveInt = 1
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 256
    image_size: int = Field(224, ge=128)

    @classmethod
    def shorthand(cls) -> str:
        return "path"
