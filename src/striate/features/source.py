"""Descriptions of models and layers. Planning uses them, so they need no torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from striate.registry import HEAD, LIBRARY_NETWORK, MODELS, OWN_FEATURES, OWN_NETWORK, Registered
from striate.study.files import DataFile

if TYPE_CHECKING:
    import torch

DOWNLOADS = Path("resources/downloads")
ADAPTED = "adapted"  # the variant of a head
MAP_DIMS = ("y", "x", "channel")
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and SD, where white is 1
# Readouts add this share of a layer's mean variance to each feature's. It quiets rarely active units, at any scale.
VARIANCE_FLOOR = 0.1

# Takes z-scored images (image, channel, y, x) and yields each layer's name and (image, *layer.shape) values.
# The values may be overwritten once the next layer is asked for.
Extractor = Callable[["torch.Tensor"], Iterator[tuple[str, "torch.Tensor"]]]


class Layer(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    shape: tuple[int, ...]  # (y, x, channel) for a spatial map, else (feature,)
    grids: tuple[tuple[int, int], ...] = ()  # of a pyramid: its features are these maps, one after another
    receptive_field: int | None = None  # its side, in input pixels
    about: str = ""  # the kind of module, in a network that striate did not build
    parameters: dict[str, float] = {}  # of a hand-built model
    # How a network that striate did not build lays out this output.
    image_axis: int = 0
    channels_last: bool = False
    patches_first: bool = False  # before any class token

    @property
    def dims(self) -> tuple[str, ...]:
        return MAP_DIMS if len(self.shape) == 3 else ("feature",)

    @property
    def maps(self) -> tuple[tuple[int, int], ...]:
        """The rows and columns of each. A layer with no map is one place."""
        return self.grids or (self.shape[:2] if len(self.shape) == 3 else (1, 1),)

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
    open_branches: bool = False  # residual branches that an untrained network starts at zero are given a gain of 1
    # (mean, SD) for each channel, in the images' own units. None is the paper's: one z-score over all images.
    normalise: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    library: Literal["torchvision", "timm", "hf"] | None = None
    config: str | None = None  # of a Hugging Face model, as JSON
    factory: str | None = None  # "file.py:function"
    code: tuple[Path, ...] = ()  # the factory's file, and the user's modules and weights that it reads
    channels: int | None = None  # that a network takes, where its first convolution does not tell
    square: bool = False  # the network takes one size only, so other shapes are padded
    features: DataFile | None = None  # precomputed
    # A head: the variant of the network that it is over, and the layers that it reads.
    adapts: str | None = None
    inputs: tuple[Layer, ...] = ()

    @property
    def frozen(self) -> Self:
        """The network under a head."""
        return self.model_copy(update={"variant": self.adapts or self.variant, "adapts": None, "inputs": ()})

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.weights, *(self.features.paths if self.features else ()), *self.code) if path]

    @property
    def kind(self) -> Registered:
        if self.adapts:
            return HEAD
        if self.features or self.factory:
            return OWN_FEATURES if self.features else OWN_NETWORK
        return LIBRARY_NETWORK if self.library else MODELS[self.name]

    @property
    def stimuli(self) -> str:
        """The name of the preprocessed stimuli it is shown."""
        return f"{self.size}px" + ("-colour" if self.colour else "")


class ImageList(BaseModel):
    """The images of the user's folder or array, which precomputed features are joined to."""

    count: int
    used: list[int]  # those that the recording has, in its order
    names: list[str] | None = None
    is_folder: bool = False
    sessions: list[str] = []  # what the names start with, where sessions have images of their own

    @classmethod
    def of(cls, count: int, names: Sequence[object] | None, notes: Mapping[str, Any]) -> Self:
        """From a recording's number of images, their names and its notes."""
        origin = notes.get("source_of_images", {})
        unused = {int(row): name for row, name in origin.get("unused", {}).items()}
        used = [row for row in range(count + len(unused)) if row not in unused]
        listed = None
        if names is not None and origin.get("has_names", True):
            listed = [str(name) for _, name in sorted((unused | dict(zip(used, names, strict=True))).items())]
        return cls(
            count=count + len(unused),
            used=used,
            names=listed,
            is_folder=origin.get("is_folder", False),
            sessions=origin.get("sessions", []),
        )


class Download(BaseModel):
    """A published file: the weights in a Hugging Face repository, or whatever is at any of some addresses."""

    model_config = ConfigDict(frozen=True)

    file: str
    repository: str | None = None
    urls: tuple[str, ...] = ()
    sha256: str | None = None  # the whole digest, or as much of its start as the publisher gives

    @property
    def path(self) -> Path:
        return DOWNLOADS / self.file
