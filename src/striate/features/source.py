"""Descriptions of models and layers. Planning uses them, so they need no torch."""

from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict

from striate.study.dataset import DataFile

if TYPE_CHECKING:
    import torch

MAP_DIMS = ("y", "x", "channel")
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and SD, where white is 1

# Takes z-scored images (image, channel, y, x) and yields each layer's name and (image, *layer.shape) values.
# The values may be overwritten once the next layer is asked for.
Extractor = Callable[["torch.Tensor"], Iterator[tuple[str, "torch.Tensor"]]]


class Layer(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    shape: tuple[int, ...]  # (y, x, channel) for a spatial map, else (feature,)
    receptive_field: int | None = None  # its side, in input pixels
    about: str = ""  # the kind of module, in a network that striate did not build
    parameters: dict[str, float] = {}  # of a hand-built model

    @property
    def dims(self) -> tuple[str, ...]:
        return MAP_DIMS if len(self.shape) == 3 else ("feature",)

    @property
    def n_features(self) -> int:
        """Zero for a layer that has no output at this input size."""
        return prod(self.shape)


class Source(BaseModel):
    """Everything that determines a model's activations, given the stimuli."""

    model_config = ConfigDict(frozen=True)

    name: str
    variant: str
    size: int
    colour: bool = False
    seed: int | None = None
    init: Literal["pytorch", "kaiming"] | None = None
    weights: Path | None = None
    # (mean, SD) for each channel, in the images' own units. None is the paper's: one z-score over all images.
    normalise: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    library: Literal["torchvision", "timm"] | None = None
    factory: str | None = None  # "file.py:function"
    code: tuple[Path, ...] = ()  # the factory's file, and the user's modules that it imports
    square: bool = False  # the network takes one size only, so other shapes are padded
    features: DataFile | None = None  # precomputed

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.weights, self.features.path if self.features else None, *self.code) if path]

    @property
    def is_foreign(self) -> bool:
        """Whether it is a torch module that striate did not build itself."""
        return bool(self.library or self.factory)

    @property
    def stimuli(self) -> str:
        """The name of the preprocessed stimuli it is shown."""
        return f"{self.size}px" + ("-colour" if self.colour else "")


class Download(BaseModel):
    """Published weights: a file in a Hugging Face repository, or a plain address."""

    model_config = ConfigDict(frozen=True)

    file: str  # under resources/downloads
    repository: str | None = None
    url: str | None = None
    sha256: str | None = None  # the whole digest, or as much of its start as the publisher gives
