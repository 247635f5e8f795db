"""The paper's networks as tables, from which their layers and receptive fields are computed."""

from typing import NamedTuple

from striate.features.source import Download, Layer


class Stage(NamedTuple):
    """A convolution with its ReLU, or a max-pool."""

    name: str
    channels: int | None  # None for a pool
    kernel: int
    stride: int = 1
    padding: int = 0


def _vgg(depths: tuple[int, ...], strides: dict[str, int]) -> tuple[Stage, ...]:
    stages = []
    for block, (depth, channels) in enumerate(zip(depths, (64, 128, 256, 512, 512), strict=True), 1):
        names = [f"conv{block}_{number}" for number in range(1, depth + 1)]
        stages += [Stage(name, channels, 3, strides.get(name, 1), 1) for name in names]
        stages.append(Stage(f"pool{block}", None, 2, 2))
    return tuple(stages)


ARCHITECTURES = {
    "vgg16": _vgg((2, 2, 3, 3, 3), {}),
    "vgg19": _vgg((2, 2, 4, 4, 4), {}),
    "vgg19_stride3": _vgg((2, 2, 4, 4, 4), {"conv1_1": 3}),
    "vgg19_stride2x2": _vgg((2, 2, 4, 4, 4), {"conv1_1": 2, "conv1_2": 2}),
    "alexnet": (
        Stage("conv1", 64, 11, 4, 2),
        Stage("pool1", None, 3, 2),
        Stage("conv2", 192, 5, 1, 2),
        Stage("pool2", None, 3, 2),
        Stage("conv3", 384, 3, 1, 1),
        Stage("conv4", 256, 3, 1, 1),
        Stage("conv5", 256, 3, 1, 1),
        Stage("pool3", None, 3, 2),
    ),
    "alexnet_modified": (
        Stage("conv1", 64, 11, 3, 5),
        Stage("conv2", 256, 5, 1, 2),
        Stage("pool1", None, 2, 2),
        Stage("conv3", 512, 3, 1, 1),
        Stage("conv4", 512, 3, 1, 1),
        Stage("pool2", None, 2, 2),
        Stage("conv5", 512, 3, 1, 1),
        Stage("conv6", 512, 3, 1, 1),
        Stage("conv7", 512, 3, 1, 1),
        Stage("pool3", None, 2, 2),
    ),
}

# The other networks' weights were never published.
PUBLISHED_WEIGHTS = {
    "vgg16": Download(
        file="vgg16.tv_in1k.safetensors",
        repository="timm/vgg16.tv_in1k",
        sha256="57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
    "vgg19": Download(file="vgg19.tv_in1k.safetensors", repository="timm/vgg19.tv_in1k"),
    "alexnet": Download(
        file="alexnet-owt-7be5be79.pth",
        urls=("https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",),
        sha256="7be5be79",
    ),
}


def network_layers(name: str, shape: tuple[int, int]) -> list[Layer]:
    """Every tap of a network for an input of this shape; those past the last with an output are empty."""
    layers = []
    sides, channels, field, jump = list(shape), 3, 1, 1
    for stage in ARCHITECTURES[name]:
        sides = [max(0, (side + 2 * stage.padding - stage.kernel) // stage.stride + 1) if side else 0 for side in sides]
        channels = stage.channels or channels
        field += (stage.kernel - 1) * jump
        jump *= stage.stride
        layers.append(Layer(name=stage.name, shape=(*sides, channels), receptive_field=field))
    return layers
