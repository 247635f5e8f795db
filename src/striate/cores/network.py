"""A core of so many nonlinear stages, and each neuron's readout of it."""

import torch
from torch import nn

from striate.cores.layout import KERNELS, STRIDE
from striate.features.source import Layer
from striate.readouts.descent import SpaceByChannel


def core(stages: int, width: int) -> nn.Sequential:
    """A stage is a convolution, batch normalisation and a ReLU. Those after the first are separable."""
    first, *later = KERNELS[stages]
    modules = [nn.Conv2d(1, width, first, STRIDE, first // 2, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)]
    for kernel in later:
        mix = nn.Conv2d(width, width, 1, bias=False)
        spread = nn.Conv2d(width, width, kernel, 1, kernel // 2, groups=width, bias=False)
        modules += [mix, spread, nn.BatchNorm2d(width), nn.ReLU(True)]
    return nn.Sequential(*modules)


class Network(nn.Module):
    """From z-scored images (image, 1, y, x) to responses: a soft threshold above a learned baseline."""

    mean: torch.Tensor
    sd: torch.Tensor

    def __init__(self, layer: Layer, neurons: int, counts: bool) -> None:
        super().__init__()
        rows, columns, width = layer.shape
        self.core = core(int(layer.parameters["stages"]), width)
        self.readout = SpaceByChannel(neurons, rows * columns, width)
        self.baseline, self.counts = nn.Parameter(torch.full((neurons,), -1.0)), counts
        for name in ("mean", "sd"):  # of each neuron's training responses
            self.register_buffer(name, torch.ones(neurons))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.core(images.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1)
        evoked = nn.functional.softplus(2 * self.readout(maps.flatten(1, 2)))
        if self.counts:
            return self.mean * (evoked + self.baseline.exp())
        return self.mean + self.sd * (evoked / 2 + self.baseline + 0.65)  # which starts at the mean

    def loss(self, prediction: torch.Tensor, response: torch.Tensor) -> torch.Tensor:
        if self.counts:
            return prediction - response * prediction.log()
        return 0.5 * ((prediction - response) / self.sd) ** 2
