"""Finding each neuron's steepest features, by one matrix product for all neurons.

Most rounds only propose features, and for that 8-bit integers will do, which some processors multiply three
times as fast. No fit is ever declared optimal on them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numba import njit

from striate.compute import product, worker_pool
from striate.readouts.design import Design

_GRADIENT_ELEMENTS = 2**24
_MOST_ROUGH_STIMULI = 2**17  # so that no sum of products overflows 32 bits
_ROWS = 512


def has_fast_integers(device: torch.device) -> bool:
    """torch multiplies them in a plain loop on other processors, and a GPU has no need of them."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_vnni"))


class Screen:
    def __init__(self, design: Design, device: torch.device | None) -> None:
        self._features = torch.from_numpy(design.padded).to(device)
        self.can_be_rough = has_fast_integers(self._features.device) and design.n_train <= _MOST_ROUGH_STIMULI
        if self.can_be_rough:
            self._levels, self._steps = _quantise(design.padded)
            # Plain rounding would turn the many small slopes of a rarely firing neuron into zeros.
            self._dither = 0.01 + 0.98 * np.random.default_rng(0).random(design.padded.shape[1:], np.float32)

    def steepest(self, slopes: Sequence[np.ndarray], wanted: int, rough: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each neuron's slope over stimuli, the steepest features and their gradients' sizes, in falling order."""
        padded = np.zeros((len(slopes), self._features.shape[1]), np.float32)
        np.stack(slopes, out=padded[:, : len(slopes[0])])
        gradient = self._rough(padded) if rough else self._exact(padded)
        sizes, indices = [], []
        step = max(wanted, _GRADIENT_ELEMENTS // len(slopes))
        for start in range(0, len(self._features), step):
            block = gradient(slice(start, start + step)).abs_()
            top = block.topk(min(wanted, block.shape[1]), sorted=False)
            sizes.append(top.values)
            indices.append(top.indices + start)
        top = torch.cat(sizes, 1).topk(min(wanted, len(self._features)))
        return torch.cat(indices, 1).gather(1, top.indices).cpu().numpy(), top.values.cpu().numpy()

    def _exact(self, slopes: np.ndarray) -> Callable[[slice], torch.Tensor]:
        """The gradients of some features, as (neuron, feature)."""
        on_device = torch.from_numpy(slopes).to(self._features.device)
        return lambda some: product(self._features[some], on_device).T.contiguous()

    def _rough(self, slopes: np.ndarray) -> Callable[[slice], torch.Tensor]:
        rounded = np.empty(slopes.shape, np.int8), np.empty(len(slopes), np.float32)
        _round(slopes, self._dither, *rounded)
        levels, steps = map(torch.from_numpy, rounded)
        return lambda some: (torch._int_mm(levels, self._levels[some].T) * self._steps[some]).mul_(steps[:, None])


def _quantise(rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row as 8-bit multiples of a step of its own."""
    levels, steps = np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32)
    to_nearest = np.full(rows.shape[1], 0.5, np.float32)
    parts = [slice(start, start + _ROWS) for start in range(0, len(rows), _ROWS)]
    with worker_pool() as pool:
        list(pool.map(lambda part: _round(rows[part], to_nearest, levels[part], steps[part]), parts))
    return torch.from_numpy(levels), torch.from_numpy(steps)


@njit(cache=True, nogil=True, fastmath=True)
def _round(rows: np.ndarray, dither: np.ndarray, levels: np.ndarray, steps: np.ndarray) -> None:
    for j, row in enumerate(rows):
        largest = np.float32(1e-30)
        for i in range(len(row)):
            largest = max(largest, abs(row[i]))
        factor = np.float32(127) / largest
        steps[j] = 1 / factor
        for i in range(len(row)):
            levels[j, i] = np.int32(np.floor(row[i] * factor + dither[i]))
