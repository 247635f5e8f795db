"""A layer's features, standardised on the training stimuli and laid out for the solver."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numba import njit

from striate.compute import worker_pool
from striate.errors import StriateError
from striate.features.source import VARIANCE_FLOOR
from striate.readouts.kernels import aligned_rows

_TILE = 128
# numba has no float16, so such values are widened by looking up their bits.
_FLOAT16 = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True)
class Design:
    """The distinct, varying features of a layer. Rows are features, so that picking some is cheap."""

    padded: np.ndarray  # (feature, training stimulus), standardised, float32; zeros fill each row's last cache line
    n_train: int
    held_out: np.ndarray  # (feature, held-out stimulus), as given: float16 stays small
    columns: np.ndarray  # each feature's column in the layer
    mean: np.ndarray
    scale: np.ndarray
    n_columns: int

    @property
    def train(self) -> np.ndarray:
        return self.padded[:, : self.n_train]

    @classmethod
    def from_blocks(cls, blocks: Iterable[np.ndarray], n_columns: int, train: np.ndarray, held_out: np.ndarray) -> Self:
        """Read (stimulus, column) blocks, left to right. `train` and `held_out` are row numbers."""
        centred = aligned_rows.py_func(n_columns, len(train))  # NumPy, unlike numba, asks for huge pages
        moments = np.empty((3, n_columns))
        probe = np.random.default_rng(0).standard_normal(len(train))
        rest = np.empty(0)

        def take(block: np.ndarray, offset: int, start: int) -> None:
            tile = block[:, start : start + _TILE]
            to = slice(offset + start, offset + start + tile.shape[1])
            if tile.dtype == np.float16:
                _centre(_look_up(tile.view(np.uint16), train, _FLOAT16), probe, centred[to], moments[:, to])
                _transpose(tile.view(np.uint16), held_out, rest[to].view(np.uint16))
            else:
                _centre(tile[train], probe, centred[to], moments[:, to])
                _transpose(tile, held_out, rest[to])

        offset = 0
        with worker_pool() as pool:
            for block in blocks:
                if offset == 0:
                    rest = np.empty((n_columns, len(held_out)), block.dtype)
                list(pool.map(partial(take, block, offset), range(0, block.shape[1], _TILE)))
                offset += block.shape[1]

        mean, variance, projection = moments
        if not np.isfinite(variance).all():
            raise StriateError(f"Feature {np.argmin(np.isfinite(variance))} holds NaN or infinite values.")
        # Duplicates multiply the work and add nothing. Two float64 summaries identify them.
        columns = np.sort(np.unique(variance + 1j * projection, return_index=True)[1])
        columns = columns[variance[columns] > 0]
        scale = np.sqrt(variance[columns] + VARIANCE_FLOOR * variance.mean())
        _compact(centred, rest.view(np.uint8), columns, scale)
        kept = slice(len(columns))
        return cls(centred[kept], len(train), rest[kept], columns, mean[columns], scale, n_columns)

    @classmethod
    def from_array(cls, features: np.ndarray, train: np.ndarray, held_out: np.ndarray) -> Self:
        """`features` is (stimulus, column), of a floating type."""
        return cls.from_blocks([features], features.shape[1], train, held_out)

    def standardised(self, stimuli: slice) -> np.ndarray:
        """Some held-out stimuli, as (feature, stimulus) on the training scale."""
        return (self.held_out[:, stimuli] - self.mean[:, None]) / self.scale[:, None]

    def project(self, features: np.ndarray, weights: np.ndarray, stimuli: int | None = None) -> np.ndarray:
        """`weights @ standardised(...)[features]` for the first so many held-out stimuli, without the copy."""
        narrow = self.held_out.dtype == np.float16
        values = self.held_out.view(np.uint16) if narrow else self.held_out
        out = np.zeros(values.shape[1] if stimuli is None else stimuli)
        _accumulate(values, _FLOAT16 if narrow else None, features, weights / self.scale[features], self.mean, out)
        return out


@njit(cache=True, nogil=True)
def _accumulate(
    values: np.ndarray,
    table: np.ndarray | None,
    features: np.ndarray,
    weights: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
) -> None:
    for j, feature in enumerate(features):
        row, weight, middle = values[feature], weights[j], mean[feature]
        for i in range(len(out)):
            if table is None:
                out[i] += weight * (row[i] - middle)
            else:
                out[i] += weight * (table[row[i]] - middle)


@njit(cache=True, nogil=True)
def _look_up(bits: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), bits.shape[1]), np.float32)
    for i, row in enumerate(rows):
        for j in range(bits.shape[1]):
            out[i, j] = table[bits[row, j]]
    return out


@njit(cache=True, nogil=True)
def _centre(tile: np.ndarray, probe: np.ndarray, out: np.ndarray, moments: np.ndarray) -> None:
    """Write the centred transpose of `tile`, and its mean, variance and projection on `probe`."""
    n, width = tile.shape
    # Measuring from the first row makes one pass accurate, and a constant's variance exactly zero.
    origin = tile[0].astype(np.float64)
    total, squares, projection = np.zeros(width), np.zeros(width), np.zeros(width)
    for i in range(n):
        for j in range(width):
            deviation = tile[i, j] - origin[j]
            total[j] += deviation
            squares[j] += deviation * deviation
            projection[j] += deviation * probe[i]
    mean = origin + total / n
    moments[0], moments[1], moments[2] = mean, squares / n - (total / n) ** 2, projection
    for start in range(0, n, 32):
        for j in range(width):
            for i in range(start, min(start + 32, n)):
                out[j, i] = tile[i, j] - mean[j]
    out[:, n:] = 0


@njit(cache=True, nogil=True)
def _transpose(tile: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(rows), 32):
        for j in range(tile.shape[1]):
            for i in range(start, min(start + 32, len(rows))):
                out[j, i] = tile[rows[i], j]


@njit(cache=True, nogil=True)
def _compact(centred: np.ndarray, held_out: np.ndarray, columns: np.ndarray, scale: np.ndarray) -> None:
    """Scale the kept features and close the gaps, in place: a second copy may not fit in memory."""
    for to, source in enumerate(columns):
        factor = np.float32(1 / scale[to])
        for i in range(centred.shape[1]):
            centred[to, i] = centred[source, i] * factor
        if to != source:
            held_out[to] = held_out[source]
