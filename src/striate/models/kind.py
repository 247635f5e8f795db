"""What striate must know of a kind of model: its settings, its layers, and how to run it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from striate.errors import StriateError, listing, suggestion
from striate.features.source import Download, Extractor, ImageList, Layer, Source
from striate.readouts.kind import readout_kind
from striate.study.models import Model, Readout

if TYPE_CHECKING:
    import numpy as np
    import torch
    import xarray as xr

    from striate.readouts.fit import SplitRecording

DEFAULT_SIZE = 40


class Shown(NamedTuple):
    """The images as a model gets them."""

    shape: tuple[int, int]
    channels: int = 1
    images: ImageList | None = None  # only for a study with precomputed features


class Seen(NamedTuple):
    """A trained model, and the images that it is shown."""

    source: Source
    pixels: "np.ndarray"  # (image, y, x, channel)
    z_score: tuple[float, float]  # the mean and SD that they were z-scored by


@dataclass(frozen=True)
class Layers:
    every: list[Layer]
    defaults: list[str] | None = None  # if not all of them
    code: tuple[Path, ...] = ()  # the user's files that the model is made by
    has_weights: bool = False
    seeded: list[str] | None = None  # of a user's network: the layers whose values depend on the seed
    takes_colour: bool = True
    account: tuple[str, ...] = ()
    channels: int | None = None
    in_order: bool = True  # from shallow to deep

    def chosen(self, model: Model) -> list[Layer]:
        names = [layer.name for layer in self.every]
        for name in model.layers or ():
            if uses := [other for other in names if other.startswith(f"{name}@")]:
                raise StriateError(f'{model.name} runs "{name}" more than once. Choose from {listing(uses, 10)}.')
            if name not in names:
                raise StriateError(f'{model.name} has no layer "{name}". {suggestion(name, names)}')
        return [layer for layer in self.every if layer.name in (model.layers or self.defaults or names)]


class ModelKind(ABC):
    # The keys of an entry of `models` that it acts on, besides its name, label and controls.
    settings: ClassVar[tuple[str, ...]] = ("sizes", "colour", "readout")
    has_weights: ClassVar[bool] = False  # that can be loaded, or drawn at random for a control
    follows_stimuli: ClassVar[bool] = False  # in its input size; if not, it is built for the default

    @abstractmethod
    def layers(self, model: Model, source: Source, shown: Shown) -> Layers: ...

    def extractor(self, source: Source, layers: Sequence[Layer], shown: Shown, device: "torch.device") -> Extractor:
        """Every kind but a `TrainedKind` needs one."""
        raise NotImplementedError

    def check(self, model: Model) -> None:
        model.refuse(
            set(Model.model_fields) - {"name", "label", "controls", *self.settings}, f"does not apply to {model.name}"
        )

    def sizes(self, model: Model) -> list[int] | None:
        """None leaves it to the study."""
        return model.sizes

    def source(self, model: Model, white: float | None, **settings: Any) -> Source:
        return Source(name=model.name, colour=bool(model.colour), **settings)

    def variants(self, model: Model) -> Sequence[str]:
        """Of a model without weights."""
        return ["base"]

    def download(self, model: Model) -> Download | None:
        """Its published weights."""
        return None

    def method(self, layers: Sequence[Layer], readout: Readout, family: str) -> str:
        """The sentence in the report's methods, with a gap for the models that share it."""
        words = readout_kind(readout).in_words(family)
        refit = " Readouts were then refitted on training and validation images together." if readout.refit else ""
        return f"Each layer of {{models}} was standardised, and read out for each neuron by {words}.{refit}"


class TrainedKind(ModelKind):
    """A model that is trained on the recording, from the images to the responses. Each layer is a job."""

    joins_cohorts: ClassVar[bool] = True  # into one array of trials

    def variants(self, model: Model) -> Sequence[str]:
        return ["trained"]

    @abstractmethod
    def train(
        self, seen: Seen, layer: Layer, device: "torch.device", recording: "SplitRecording", readout: Readout
    ) -> "xr.Dataset": ...

    @abstractmethod
    def predict(self, fit: "xr.Dataset", seen: Seen, layer: Layer, device: "torch.device") -> "np.ndarray": ...

    @abstractmethod
    def cost(self, layer: Layer, images: int, neurons: int) -> tuple[float, float]:
        """The bytes and minutes that training takes."""


def model_kind(model: Model | Source) -> ModelKind:
    return model.kind.load()()
