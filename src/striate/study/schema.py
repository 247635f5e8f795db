"""A whole study. Defaults live here, so the paper's settings never leak into anyone else's."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from striate.registry import FIGURES
from striate.study.base import AnyNumber, Name, OneOrMore, Positive, Section, one_of
from striate.study.dataset import Dataset
from striate.study.models import Imagenet, Model, Readout


class Selection(Section):
    """One layer of one model. What is left out is chosen on the validation images."""

    model: str
    variant: str | None = None
    size: int | None = None
    layer: str | None = None

    @classmethod
    def shorthand(cls) -> str:
        return "model"


class Figure(Section):
    plot: Annotated[str, one_of(FIGURES)]
    models: AnyNumber[Selection] = []
    scatter: tuple[Selection, Selection] | None = None

    @property
    def shown(self) -> list[str]:
        return [selection.model for selection in (*self.models, *(self.scatter or ()))]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if FIGURES[self.plot].when != "once" and not self.models:
            raise ValueError('list the "models" to plot')
        if FIGURES[self.plot].when == "audited" and len(self.models) > 1:
            raise ValueError("an audit figure shows one model")
        if self.plot != "layers":
            self.refuse({"scatter"}, 'applies only to "plot: layers"')
        return self


class Limits(Section):
    """What one job may need. By default: this machine's memory and the free disk."""

    memory_gb: Positive | None = None
    disk_gb: Positive | None = None


class Input(Section):
    """What models are shown, unless their own entries say. By default, both follow the stimuli."""

    size: int | None = Field(None, ge=1, le=1024)
    colour: bool = True


class Statistics(Section):
    resamples: int = Field(1000, ge=100, le=20_000)
    margin: float = Field(0.01, gt=0, lt=1)  # a difference smaller than this does not matter


class AuditSettings(Section):
    known_depth: int = Field(16, ge=0, le=500)  # simulated neurons of each kind
    tuned_penalty: bool = False


class BaseStudy(Section):
    study: Name
    statistics: Statistics = Statistics()
    device: Literal["auto", "cpu", "cuda"] = "auto"
    limits: Limits = Limits()


class Study(BaseStudy):
    kind: Literal["images"] = "images"
    extends: Literal["paper"] | None = None
    dataset: Dataset
    models: OneOrMore[Model]
    input: Input = Input()
    groups: AnyNumber[str] = []  # labels of the neurons, whose values are compared
    seeds: int = Field(1, ge=1, le=1000)
    readout: Readout = Field(default_factory=Readout)
    audit: AuditSettings = AuditSettings()
    imagenet: Imagenet | None = None
    keep_activations: bool = False
    compare_families: bool = False
    claims: bool | None = None  # by default, only for the paper's recording
    figures: dict[Name, Figure] = {}
    architectures: dict[Name, OneOrMore[str]] = {}
