"""The fields that a search can visit, from the whole map down to one cell.

A field is a prior covariance over places, D L D: D is a Gaussian envelope, and L a Gaussian smoothness kernel.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from math import ceil, floor, log2
from typing import NamedTuple

import numpy as np

Grid = tuple[int, int]  # a map's rows and columns
KEPT_SHARE = 0.02  # of the largest eigenvalue of a prior; its other directions are dropped
_REACH = 2.5  # envelopes are cut off at so many SDs


class Field(NamedTuple):
    """Lengths are shares of the map's longer side. `row` and `column` count sizes, from the map's middle."""

    level: int
    row: int
    column: int
    roughness: int

    @property
    def size(self) -> float:
        """The SD of the envelope."""
        return 2.0**-self.level

    @property
    def smoothness(self) -> float:
        """The SD of the smoothness kernel."""
        return 2.0**-self.roughness


@cache
def _along(positions: tuple[float, ...], centre: float, size: float, smoothness: float) -> tuple:
    """One axis of a prior: the cells within reach, its eigenvalues as shares of the largest, and its eigenvectors."""
    distance = np.abs(np.array(positions) - centre)
    near = np.flatnonzero(distance <= max(_REACH * size, distance.min()))
    places, envelope = np.array(positions)[near], np.exp(-((distance[near] / size) ** 2) / 2)
    values, vectors = np.linalg.eigh(
        envelope[:, None] * np.exp(-(((places[:, None] - places) / smoothness) ** 2) / 2) * envelope
    )
    return slice(near[0], near[-1] + 1), values / max(values[-1], 1e-300), vectors


class Prior(NamedTuple):
    """B, such that B B' is a field's prior in the window that it reaches. Each column of B is the product of a profile
    down the rows and one across the columns."""

    rows: slice
    columns: slice
    down: np.ndarray  # (profile, row)
    across: list[np.ndarray]  # for each of those: (the profiles that it goes with, column)

    @property
    def rank(self) -> int:
        return sum(map(len, self.across))

    def as_maps(self) -> np.ndarray:
        """(row, column, rank)."""
        pairs = zip(self.down, self.across, strict=True)
        return np.concatenate([np.multiply.outer(down, across.T) for down, across in pairs], 2)


def prior_of(field: Field, rows: np.ndarray, columns: np.ndarray, gain: float) -> Prior:
    """`rows` and `columns` are the cells' positions."""
    near_rows, values, down = _along(tuple(rows), field.row * field.size, field.size, field.smoothness)
    near_columns, others, across = _along(tuple(columns), field.column * field.size, field.size, field.smoothness)
    shares = np.outer(values[values > KEPT_SHARE], others)
    weighted = [gain * (across[:, own > KEPT_SHARE] * np.sqrt(own[own > KEPT_SHARE])).T for own in shares]
    profiles = [np.ascontiguousarray(each, np.float32) for each in (down.T[values > KEPT_SHARE], *weighted)]
    return Prior(near_rows, near_columns, profiles[0], profiles[1:])


class Lattice:
    """Over one map, or over the several grids of a pyramid, which all span the same image."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        self.finest = max(grids, key=max)
        self.extent = np.array(self.finest) / max(self.finest)
        # No envelope is much narrower than half a cell, and at the last roughness cells are all but independent.
        self.last_level = floor(log2(2 * max(self.finest)))
        self.last_roughness = ceil(log2(2 * max(self.finest)))

    def positions(self, grid: Grid) -> list[np.ndarray]:
        """Of the centres of a grid's rows and columns, from the middle."""
        return [((np.arange(count) + 0.5) / count - 0.5) * side for count, side in zip(grid, self.extent, strict=True)]

    def _most_steps(self, level: int) -> np.ndarray:
        return np.ceil(self.extent / 2 * 2**level - 1e-9).astype(int) - 1

    def _holds(self, field: Field) -> bool:
        in_range = 0 <= field.level <= self.last_level and max(0, field.level - 1) <= field.roughness
        on_map = (np.abs([field.row, field.column]) <= self._most_steps(field.level)).all()
        return in_range and field.roughness <= self.last_roughness and bool(on_map) and self.finest != (1, 1)

    def nearest(self, position: np.ndarray, level: int, roughness: int) -> Field:
        most = self._most_steps(level)
        row, column = np.clip(np.round(position * 2**level), -most, most).astype(int).tolist()
        return Field(level, row, column, roughness)

    def coarse(self) -> list[Field]:
        """Where every search starts: the whole map, and overlapping parts of it."""
        parts = (Field(2, row, column, 2) for row, column in product((-1, 0, 1), repeat=2))
        return list(filter(self._holds, [Field(1, 0, 0, 2), *parts])) or [Field(0, 0, 0, 0)]

    def around(self, position: np.ndarray) -> Field:
        """A field of about one cell."""
        return self.nearest(position, self.last_level, self.last_level)

    def neighbours(self, field: Field) -> Iterator[Field]:
        level, row, column, roughness = field
        centre = np.array([row, column]) * field.size
        beside = [Field(level, row + i, column + j, roughness) for i, j in ((-1, 0), (1, 0), (0, -1), (0, 1))]
        steps = [(0, -1), (0, 1), (1, 1), (-1, -1), (-1, 0)]
        resized = [self.nearest(centre, max(0, level + finer), roughness + rougher) for finer, rougher in steps]
        return filter(self._holds, [*beside, *resized])
