"""Where in the frame a group of cells looks."""

import numpy as np
from scipy import ndimage

from striate.errors import StriateError

Box = tuple[slice, slice]


def triggered_average(values: np.ndarray, counts: np.ndarray, bins: np.ndarray, history: int) -> np.ndarray:
    """(neuron, lag, *value): the mean of `values` before a spike in `bins`, less their mean at any time."""
    spikes = counts[bins]
    weights = np.float32((spikes - spikes.mean(0)) / np.maximum(spikes.sum(0), 1)).T
    flat = values.reshape(len(values), -1)
    average = np.stack([weights @ flat[bins - lag] for lag in range(history)], 1)
    return average.reshape(*average.shape[:2], *values.shape[1:])


def evidence(frames: np.ndarray, counts: np.ndarray, bins: np.ndarray, history: int) -> np.ndarray:
    """(neuron, y, x): the squared correlation of spikes with each pixel's local contrast, and with its size.

    The first finds simple cells, and the second cells that ignore the sign.
    """
    used = np.unique(bins[:, None] - np.arange(history))
    frames, counts, bins = frames[used], counts[used], np.searchsorted(used, bins)
    contrast = frames - ndimage.uniform_filter(frames, (1, 5, 5))
    to_correlation = counts[bins].mean(0) / np.maximum(counts[bins].std(0), 1e-12)
    total = 0
    for values in (contrast, np.abs(contrast)):
        spread = values.std(0) + 1e-3 * values.std()
        total = total + ((triggered_average(values, counts, bins, history) / np.maximum(spread, 1e-12)) ** 2).sum(1)
    return total * to_correlation[:, None, None] ** 2


def find_centre(maps: np.ndarray) -> tuple[float, float]:
    """The row and column at which some cells' summed evidence is densest."""
    row, column = np.unravel_index(ndimage.gaussian_filter(maps.sum(0), 2).argmax(), maps.shape[1:])
    return row + 0.5, column + 0.5


def resized_centre(
    centre: tuple[float, float], movie_shape: tuple[int, int], shape: tuple[int, ...]
) -> tuple[float, float]:
    if not all(0 <= middle <= side for middle, side in zip(centre, movie_shape, strict=True)):
        raise StriateError(
            f"The window's centre, row {centre[0]:g} and column {centre[1]:g}, is outside the "
            f"{movie_shape[0]} x {movie_shape[1]} movie."
        )
    return centre[0] * shape[0] / movie_shape[0], centre[1] * shape[1] / movie_shape[1]


def box_around(centre: tuple[float, float], size: tuple[int, int], shape: tuple[int, ...]) -> Box:
    """Moved, and if need be shrunk, to lie inside the frame."""
    starts = [
        int(np.clip(np.floor(middle - extent / 2 + 0.5), 0, max(0, side - extent)))
        for middle, extent, side in zip(centre, size, shape, strict=True)
    ]
    rows, columns = (
        slice(start, min(start + extent, side)) for start, extent, side in zip(starts, size, shape, strict=True)
    )
    return rows, columns
