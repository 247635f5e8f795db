"""The `models` and `readout` sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from striate.study.base import Name, OneOrMore, Positive, Section, StudyPath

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
    penalty: Literal["auto"] | Positive = "auto"
    solver: Literal["exact", "adam"] = "exact"
    family: Literal["auto", "poisson", "gaussian"] = "auto"
    link: Literal["elu", "exp"] = "elu"

    @field_validator("penalty", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValueError:
            raise ValueError(f'must be a positive number or "auto", not {value!r}') from None

    @model_validator(mode="after")
    def _adam_needs_a_number(self) -> Self:
        if self.solver == "adam" and self.penalty == "auto":
            raise ValueError('"solver: adam" needs a number for "penalty" (the authors used 0.03)')
        return self


class GaborGrid(Section):
    """Values to try. Any left out are the paper's."""

    k: OneOrMore[Positive] | None = None
    c: OneOrMore[Positive] | None = None
    alpha: OneOrMore[Positive] | None = None
    k_before_normalising: Positive = 0.6


class Model(Section):
    name: str
    label: Name | None = None
    layers: OneOrMore[str] | None = None
    sizes: OneOrMore[Annotated[PositiveInt, Field(le=1024)]] | None = None
    weights: Annotated[Literal["pretrained", "random"] | StudyPath, Field(union_mode="left_to_right")] = (
        "pretrained"
    )
    controls: Annotated[
        list[Literal["random", "single_relu"]], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
    ] = []
    init: Literal["pytorch", "kaiming"] = "pytorch"
    variants: Annotated[
        OneOrMore[GaborVariant], BeforeValidator(lambda v: GABOR_VARIANTS if v == "all" else v)
    ] = ["base"]
    grid: GaborGrid = GaborGrid()

    @classmethod
    def shorthand(cls) -> str:
        return "name"

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if self.name != "gabor":
            self.refuse({"variants", "grid"}, "applies only to gabor")
        if self.name in ("pixels", "gabor"):
            self.refuse({"layers", "weights", "init"}, f"does not apply to {self.name}")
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
