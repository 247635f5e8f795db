"""The Gabor pyramid's layout, and the parameters to try. Each set of parameters is one layer."""

from itertools import product

from striate.errors import StriateError
from striate.features.source import Layer
from striate.study.models import GaborGrid

FREQUENCIES = (1, 2, 4, 8)  # cycles along the image's longer side
ORIENTATIONS = 8
CELLS = 5  # four simple phases, then the complex cell
SIZES = range(20, 161)  # below, the finest filter aliases; above, nothing is gained and the bank is huge

_K = [step / 10 for step in range(1, 11)]
_CROSS_C = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2]
_SURROUND_C, _MORE_C = [0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1], [1.5, 2, 2.5]
_ALPHA, _MORE_ALPHA = [0.1, 0.5, 0.75, 1, 1.25, 1.5], [0.05, 0.075]


def grid_shape(frequency: int, shape: tuple[int, int]) -> tuple[int, int]:
    """Two cells a cycle, along each side."""
    rows, columns = (max(1, round(2 * frequency * side / max(shape))) for side in shape)
    return rows, columns


def gabor_layers(variant: str, grid: GaborGrid, shape: tuple[int, int]) -> list[Layer]:
    if max(shape) not in SIZES:
        raise StriateError(f"gabor needs a size from {SIZES[0]} to {SIZES[-1]} pixels, not {max(shape)}.")
    saturated = variant.startswith("saturated")
    axes = {}
    if variant == "saturation":
        axes = {"k": grid.k or _K}
    elif variant.endswith("cross_orientation"):
        axes = {"c": grid.c or _CROSS_C}
    elif variant.endswith("surround"):
        axes = {
            "c": grid.c or _SURROUND_C + saturated * _MORE_C,
            "alpha": grid.alpha or _ALPHA + saturated * _MORE_ALPHA,
        }
    if saturated:
        axes = {"k": [grid.k_before_normalising], **axes}

    grids = tuple(grid_shape(frequency, shape) for frequency in FREQUENCIES)
    features = sum(rows * columns for rows, columns in grids) * ORIENTATIONS * CELLS
    layers = []
    for values in product(*(sorted(set(axis)) for axis in axes.values())):
        parameters = dict(zip(axes, values, strict=True))
        name = "_".join(f"{key}{value:.12g}" for key, value in parameters.items()) or "pyramid"
        layers.append(Layer(name=name, shape=(features,), grids=grids, parameters=parameters))
    return layers
