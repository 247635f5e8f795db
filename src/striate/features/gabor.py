"""The Gabor pyramid of simple and complex cells, with saturation and divisive normalisation."""

from collections.abc import Iterator, Sequence
from math import pi

import torch

from striate.compute import product
from striate.features.gabor_grid import FREQUENCIES, ORIENTATIONS, grid_shape
from striate.features.source import Extractor, Layer

SIGMA = 0.562  # the envelope's SD in cycles: a bandwidth of one octave
CUTOFF = 0.01
SQUARE_WAVE = 3.0  # the z-score of the black and white in a filter's best image
# Rounding leaves about 1e-7 where a filter sees a uniform patch, and x^0.1 would raise that to 0.2.
_ROUNDING = 1e-6


def cell_centres(frequency: int, shape: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
    """The grid's rows and columns, in pixels from the image's top left corner."""
    rows, columns = (
        (torch.arange(cells, dtype=torch.float64) + 0.5) * side / cells
        for cells, side in zip(grid_shape(frequency, shape), shape, strict=True)
    )
    return rows, columns


def filter_bank(frequency: int, shape: tuple[int, int]) -> torch.Tensor:
    """Filters of zero mean and unit length: (row, column, orientation, phase 0 or 90, pixel)."""
    y, x = (
        (torch.arange(side) + 0.5 - centres[:, None]) * frequency / max(shape)  # in cycles
        for side, centres in zip(shape, cell_centres(frequency, shape), strict=True)
    )
    y, x = y[:, None, None, None, :, None], x[None, :, None, None, None, :]
    angle = torch.arange(ORIENTATIONS, dtype=torch.float64).view(-1, 1, 1, 1) * pi / ORIENTATIONS
    phase = torch.tensor([0, pi / 2], dtype=torch.float64).view(-1, 1, 1)
    envelope = torch.exp(-(x**2 + y**2) / (2 * SIGMA**2))
    support = (envelope >= CUTOFF).flatten(-2)
    filters = (envelope * torch.cos(2 * pi * (x * angle.cos() + y * angle.sin()) - phase)).flatten(-2) * support
    filters -= support * filters.sum(-1, keepdim=True) / support.sum(-1, keepdim=True)
    return torch.nn.functional.normalize(filters, dim=-1, eps=1e-6)


class _Scale:
    """The cells of one spatial frequency."""

    def __init__(self, frequency: int, shape: tuple[int, int], device: torch.device) -> None:
        self.frequency = frequency
        filters = filter_bank(frequency, shape)
        best = SQUARE_WAVE * filters.sign() @ filters.mT  # (..., whose image, filter)
        simple, complex_ = best.diagonal(dim1=-2, dim2=-1), best.norm(dim=-1).mean(-1, keepdim=True)
        self.best = torch.cat([simple, simple, complex_], -1).clamp(min=_ROUNDING).float().to(device)
        self.filters = filters.flatten(0, 3).float().to(device)

    def respond(self, pixels: torch.Tensor) -> torch.Tensor:
        """(image, row, column, orientation, cell)."""
        linear = product(pixels, self.filters).reshape(len(pixels), *self.best.shape[:3], 2)
        energy = torch.hypot(linear[..., :1], linear[..., 1:])
        return torch.threshold_(torch.cat([linear, -linear, energy], -1) / self.best, _ROUNDING, 0)

    def surround(self, pool: torch.Tensor, alpha: float) -> torch.Tensor:
        """Blur over the grid with a zero-padded Gaussian whose (2f + 1)^2 weights sum to one."""
        sd = alpha * SIGMA * 2  # in grid steps
        reach = torch.arange(-self.frequency, self.frequency + 1)
        total = torch.exp(-(reach**2) / (2 * sd**2)).sum()
        for axis in (1, 2):
            places = torch.arange(pool.shape[axis])
            distance = (places[:, None] - places).abs()
            weights = torch.exp(-(distance**2) / (2 * sd**2)) * (distance <= self.frequency) / total
            weights[weights < 1e-20] = 0  # subnormal numbers are slow
            pool = torch.tensordot(weights.to(pool), pool, ([1], [axis])).movedim(0, axis)
        return pool

    def normalise(self, cells: torch.Tensor, variant: str, parameters: dict[str, float]) -> torch.Tensor:
        simple = (cells[..., 0] + cells[..., 1] + cells[..., 2] + cells[..., 3]) / 4
        pool = torch.stack([simple, cells[..., 4]], -1)
        if variant.removeprefix("saturated_") != "tuned_surround":
            pool = pool.mean(3, keepdim=True)
        if "alpha" in parameters:
            pool = self.surround(pool, parameters["alpha"])
        pool = pool + parameters["c"]
        return torch.cat([cells[..., :4] / pool[..., :1], cells[..., 4:] / pool[..., 1:]], -1)


def gabor_extractor(variant: str, layers: Sequence[Layer], shape: tuple[int, int], device: torch.device) -> Extractor:
    """Features run over frequency, row, column, orientation and cell, the last fastest."""
    scales = [_Scale(frequency, shape, device) for frequency in FREQUENCIES]

    def extract(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        base = [scale.respond(images.flatten(1)) for scale in scales]
        exponent, saturated = 1.0, base
        for layer in layers:
            if layer.parameters.get("k", 1) != exponent:
                exponent = layer.parameters["k"]
                saturated = [cells**exponent for cells in base]
            pyramid = saturated
            if "c" in layer.parameters:
                pyramid = [
                    scale.normalise(cells, variant, layer.parameters)
                    for scale, cells in zip(scales, saturated, strict=True)
                ]
            yield layer.name, torch.cat([cells.flatten(1) for cells in pyramid], 1)

    return extract
