"""The paper's networks in torch, trained or not."""

from collections.abc import Iterator, Sequence

import torch
from torch import nn

from striate.features.architectures import ARCHITECTURES, Stage
from striate.features.checkpoints import load_weights
from striate.features.source import Extractor, Source


def convolutional_part(stages: Sequence[Stage], init: str | None) -> nn.Sequential:
    """Numbered as in torchvision and timm, so that their state dicts load.

    Layers draw their weights in order, so a seed gives the same ones wherever the network is cut.
    """
    modules: list[nn.Module] = []
    channels = 3
    for stage in stages:
        if stage.channels is None:
            modules.append(nn.MaxPool2d(stage.kernel, stage.stride))
            continue
        convolution = nn.Conv2d(channels, stage.channels, stage.kernel, stage.stride, stage.padding)
        if init == "kaiming":
            kaiming(convolution)
        modules += [convolution, nn.ReLU(inplace=True)]
        channels = stage.channels
    return nn.Sequential(*modules)


def kaiming(convolution: nn.Conv2d) -> None:
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    if convolution.bias is not None:
        nn.init.zeros_(convolution.bias)


def network_extractor(source: Source, layers: Sequence[str], device: torch.device) -> Extractor:
    stages = ARCHITECTURES[source.name]
    stages = stages[: 1 + max(number for number, stage in enumerate(stages) if stage.name in layers)]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(source.seed or 0)
        network = convolutional_part(stages, source.init)
    if source.weights:
        load_weights(nn.ModuleDict({"features": network}), source.weights)
    network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    operations = [module for module in network if not isinstance(module, nn.ReLU)]
    single_relu = source.variant == "single_relu"

    def extract(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        values = images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        for stage, operation in zip(stages, operations, strict=True):
            values = operation(values)
            if stage.channels and not single_relu:
                values.relu_()
            if stage.name in layers:
                # ReLU and max commute, so one pass without ReLUs gives every single-ReLU tap.
                yield stage.name, (values.relu() if single_relu else values).permute(0, 2, 3, 1)

    return extract
