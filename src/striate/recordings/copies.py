"""Finding the images that are the same, or nearly so, in time near linear in their number.

Each image is reduced to a grid of cells. A cell keeps its mean, and one random sum of the detail inside it, so that
the distance between two sketches estimates that between the images, for coarse and for fine structure apart.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_SIDE = 16  # cells
# The largest squared difference between copies, as a share of their own contrast energy.
_COARSE, _FINE = 0.03, 0.3
_CORNER, _PATCH = 3 / 16, 0.05  # what a photodiode's patch may cover: of each side in a corner, of the area elsewhere
_DITHER, _FAINT = (1.5, 5), (15, 50)  # grey levels, in one cell's mean and in its detail
_LOWEST_BAR = 0.02
_SORTS, _BITS, _NEIGHBOURS = 12, 32, 2
_PAIRS_AT_ONCE = 4096


class Sketcher:
    """Takes images of one shape, batch by batch."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._down, self._across = (_cells(side) for side in shape[:2])
        self._sizes = np.outer(self._down.sum(1), self._across.sum(1))
        self._weights = np.random.default_rng(0).standard_normal(shape[:2], np.float32)
        self._parts: list[np.ndarray] = []
        self._range = [np.inf, -np.inf]
        self._two_tone = True

    def add(self, images: np.ndarray) -> None:
        """(image, y, x) or (image, y, x, rgb), as floats."""
        planes = images[:, None] if images.ndim == 3 else np.moveaxis(images, 3, 1)
        means = self._sums(planes) / self._sizes
        grey = planes[:, 0] if images.ndim == 3 else images @ np.full(3, 1 / 3, np.float32)
        detail = self._sums(grey * self._weights) - means.mean(1) * self._sums(self._weights)
        means = (means + 2 * means.mean(1, keepdims=True)) / 3  # compression is rougher with colour than with grey
        sketch = np.concatenate([means, (detail / np.sqrt(self._sizes))[:, None]], 1)
        self._parts.append(sketch.reshape(*sketch.shape[:2], -1))
        self._range = [min(self._range[0], images.min()), max(self._range[1], images.max())]
        self._two_tone = self._two_tone and bool(((images == self._range[0]) | (images == self._range[1])).all())

    def _sums(self, planes: np.ndarray) -> np.ndarray:
        return self._down @ (planes @ self._across.T)

    def groups(self, identical: np.ndarray) -> np.ndarray:
        """A label for each image, which copies share. So do the images with the same value of `identical`."""
        _, firsts, original = np.unique(identical, return_index=True, return_inverse=True)
        grey_level = (self._range[1] - self._range[0]) / 255 or 1
        sketches = _Sketches(np.concatenate(self._parts)[firsts] / grey_level, self._sizes.shape, self._two_tone)
        pairs = sketches.candidates()
        distances = sketches.distances(pairs)
        return _tight_groups(sketches, pairs[:, distances <= 1], distances[distances <= 1])[original]


def _cells(side: int) -> np.ndarray:
    """(cell, pixel): which pixels along a side each cell holds."""
    count = max(1, min(_SIDE, side // 2))
    return (np.arange(side) * count // side == np.arange(count)[:, None]).astype(np.float32)


class _Sketches:
    """In grey levels: 255 span all the images' values."""

    def __init__(self, values: np.ndarray, grid: tuple[int, ...], two_tone: bool) -> None:
        # Recompression and dithering leave greys behind. Among black and white images, every difference was meant.
        self._faint = (0.01, 0.01) if two_tone else _FAINT
        self._dither = (0.01, 0.01) if two_tone else _DITHER
        self._spread = 0 if two_tone else 15
        self.means, self.detail = values[:, :-1], values[:, -1]  # (image, channel, cell) and (image, cell)
        self._places = (np.indices(grid).reshape(2, -1) + 0.5) / np.array(grid)[:, None]
        self._in_corner = (np.minimum(self._places, 1 - self._places) < _CORNER).all(0)
        self._contrast = (self.means - np.median(self.means, 2, keepdims=True)) ** 2
        self._contrast = self._contrast.mean(1)

    def __len__(self) -> int:
        return len(self.means)

    def candidates(self) -> np.ndarray:
        """(2, pair): neighbours when sorted by which side of some random planes each lies on."""
        rng, pairs = np.random.default_rng(0), []
        for number in range(_SORTS):
            # Each sort looks at one half of the image, so that a patch spoils only some of them.
            half = (self._places[number % 2] < 0.5) == (number % 4 < 2)
            cells = half & ~self._in_corner
            planes = (
                rng.standard_normal((len(cells), _BITS), np.float32) * (cells if cells.any() else 1 + cells)[:, None]
            )
            heights = self.means.mean(1) @ planes + (number >= _SORTS - 2) * self.detail @ planes
            codes = np.packbits(heights > np.median(heights, 0), 1).view(">u4")[:, 0]
            order = np.lexsort((heights[:, 0], codes))
            for step in range(1, _NEIGHBOURS + 1):
                first, second = order[:-step], order[step:]
                close = np.bitwise_count(codes[first] ^ codes[second]) <= _BITS // 5
                pairs.append(np.minimum(first, second)[close] * len(self) + np.maximum(first, second)[close])
        return np.stack(np.divmod(np.unique(np.concatenate(pairs)), len(self)))

    def distances(self, pairs: np.ndarray) -> np.ndarray:
        """At most 1 for copies."""
        pieces = [
            self._distances(*pairs[:, start : start + _PAIRS_AT_ONCE])
            for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE)
        ]
        return np.concatenate([[], *pieces])

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        coarse_error = ((self.means[first] - self.means[second]) ** 2).mean(1)
        fine_error = (self.detail[first] - self.detail[second]) ** 2
        # What dithering alone would give does not count, so that images with little contrast have copies too.
        coarse_error, fine_error = (
            (coarse_error - self._dither[0] ** 2).clip(0),
            (fine_error - self._dither[1] ** 2).clip(0),
        )
        coarse = np.minimum(self._contrast[first], self._contrast[second])
        fine = (self.detail[first] ** 2 + self.detail[second] ** 2) / 2
        distances = np.full(len(first), np.inf)
        for kept, allowed in self._views(coarse_error + fine_error / 10, coarse):
            errors, energies = (
                [(part * kept).mean(1) for part in parts] for parts in ((coarse_error, fine_error), (coarse, fine))
            )
            slack = 0.01 + _COARSE * (energies[0] + energies[1] / 4)
            distance = np.maximum(errors[0] / slack, errors[1] / (4 * slack + _FINE * energies[1]))
            # Noise is spread over the picture. A strong difference in a few cells is a difference of shape.
            for error, mean, faint in zip((coarse_error, fine_error), errors, self._faint, strict=True):
                distance[(error * kept).max(1) > faint**2 + self._spread * mean] = np.inf
            distances = np.where(allowed, np.minimum(distances, distance), distances)
        return distances

    def _views(self, error: np.ndarray, contrast: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The cells to compare, and the pairs for which those cells hold enough of the picture to decide."""
        yield np.ones(error.shape[1], bool), np.ones(len(error), bool)
        yield ~self._in_corner, ((contrast * ~self._in_corner).mean(1) > 25) & self._in_one_corner(error)
        # On a blank background a small difference may be all that there is, so only full pictures may have one.
        spared = max(1, round(_PATCH * error.shape[1]))
        full = np.median(contrast, 1) > np.maximum(4, 0.015 * contrast.mean(1))
        yield error < np.partition(error, -spared, 1)[:, -spared, None] + 1e-6, full & (error.shape[1] >= 25)

    def _in_one_corner(self, error: np.ndarray) -> np.ndarray:
        corners = (self._places[0] < 0.5) + 2 * (self._places[1] < 0.5)
        peaks = np.stack([error[:, self._in_corner & (corners == corner)].max(1, initial=0) for corner in range(4)])
        return np.sort(peaks, 0)[-2] < (2 * _FAINT[0]) ** 2


def _tight_groups(sketches: _Sketches, pairs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Link copies. A chain of small steps, as in a morph, would link all its images: there the bar is raised."""
    bars = np.ones(len(sketches))
    while True:
        linked = pairs[:, distances <= bars[pairs[0]]]
        graph = sparse.csr_array((np.ones(linked.shape[1]), tuple(linked)), (len(sketches),) * 2)
        groups = connected_components(graph, directed=False)[1]
        firsts = np.unique(groups, return_index=True)[1][groups]
        members = np.flatnonzero(np.bincount(groups)[groups] > 2)
        far = sketches.distances(np.stack([firsts[members], members])) > 4 * bars[members]
        in_chain = np.isin(groups, groups[members[far]])
        if (bars[in_chain] < _LOWEST_BAR).all():
            return _cut_chains(sketches, graph + graph.T, firsts, in_chain)
        bars[in_chain & (bars >= _LOWEST_BAR)] /= 2


def _cut_chains(sketches: _Sketches, graph: sparse.csr_array, firsts: np.ndarray, loose: np.ndarray) -> np.ndarray:
    """Where even the steps are as small as dithering, each stretch is the copies of its first image."""
    for first in np.flatnonzero(loose):
        reached = np.array([first] if loose[first] else [], int)
        while len(reached):
            firsts[reached], loose[reached] = first, False
            beside = np.unique(graph[reached].indices)
            beside = beside[loose[beside]]
            reached = beside[sketches.distances(np.stack([np.full(len(beside), first), beside])) <= _LOWEST_BAR]
    return firsts
