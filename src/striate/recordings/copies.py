"""Finding the images that are the same, or nearly so, in time near linear in their number.

Each image is reduced to a grid of cells. A cell keeps its mean, and one random sum of the detail inside it, so that
the distance between two sketches estimates that between the images, for coarse and for fine structure apart.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_SIDE = 16  # cells
# The largest squared difference between copies, as a share of their own contrast energy.
_COARSE, _FINE = 0.03, 0.3
_BORDER = 1 / 4  # of each side: where a photodiode's patch may be
_PATCH = 17 / 256  # of the area, in a picture that fills the frame
_MOST_TONES = 4
_DITHER, _FAINT = (1.5, 5), (15, 50)  # grey levels, in one cell's mean and in its detail
_LOWEST_BAR = 0.02
_SORTS, _BITS, _NEIGHBOURS = 12, 32, 2
_PAIRS_AT_ONCE = 4096

# From the difference and the contrast of each (pair, cell), whether to compare it.
View = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Sketcher:
    """Takes images of one shape, batch by batch."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._down, self._across = (_cells(side) for side in shape[:2])
        self._sizes = np.outer(self._down.sum(1), self._across.sum(1))
        self._weights = np.random.default_rng(0).standard_normal(shape[:2], np.float32)
        self._parts: list[np.ndarray] = []
        self._range = [np.inf, -np.inf]
        self._tones = np.empty(0, np.float32)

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
        for part in (images[0], images):  # the first image usually settles it
            if len(self._tones) <= _MOST_TONES:
                self._tones = np.union1d(self._tones, pd.unique(part.ravel()))

    def _sums(self, planes: np.ndarray) -> np.ndarray:
        return self._down @ (planes @ self._across.T)

    def groups(self, identical: np.ndarray) -> np.ndarray:
        """A label for each image, which copies share. So do the images with the same value of `identical`."""
        _, firsts, original = np.unique(identical, return_index=True, return_inverse=True)
        grey_level = (self._range[1] - self._range[0]) / 255 or 1
        values = np.concatenate(self._parts)[firsts] / grey_level
        sketches = _Sketches(values, self._sizes.shape, len(self._tones) <= _MOST_TONES)
        pairs = sketches.candidates()
        distances = sketches.distances(pairs)
        groups = _tight_groups(sketches, pairs[:, distances <= 1], distances[distances <= 1])
        # A photodiode or a fixation point has few states. Where many images differ in a patch, that is the stimulus.
        for view, most in ((sketches.without_border_patch, max(3, len(firsts) // 10)), (sketches.without_any_patch, 3)):
            apart = (groups[pairs[0]] != groups[pairs[1]]) & (distances > 1)
            rest = sketches.distances(pairs[:, apart], view)
            groups = _merged(groups, pairs[:, apart][:, rest <= np.minimum(1, distances[apart] / 10)], most)
        return groups[original]


def _cells(side: int) -> np.ndarray:
    """(cell, pixel): which pixels along a side each cell holds."""
    count = max(1, min(_SIDE, side // 2))
    return (np.arange(side) * count // side == np.arange(count)[:, None]).astype(np.float32)


class _Sketches:
    """In grey levels: 255 span all the images' values."""

    def __init__(self, values: np.ndarray, grid: tuple[int, ...], few_tones: bool) -> None:
        # Recompression and dithering leave many greys behind. Without those, every difference was meant.
        self._few_tones = few_tones
        self._faint = (0.01, 0.01) if few_tones else _FAINT
        self._dither = (0.01, 0.01) if few_tones else _DITHER
        self._spread = 0 if few_tones else 25
        self.means, self.detail = values[:, :-1], values[:, -1]  # (image, channel, cell) and (image, cell)
        self._places = (np.indices(grid).reshape(2, -1) + 0.5) / np.array(grid)[:, None]
        near_edge = np.minimum(self._places, 1 - self._places) < _BORDER
        self._in_border, self._in_corner = near_edge.any(0), near_edge.all(0)
        self._at_corner = (np.minimum(self._places, 1 - self._places) < max(_BORDER / 2, 1 / min(grid))).all(0)
        self._backgrounds = np.median(self.means, 2, keepdims=True)

    def __len__(self) -> int:
        return len(self.means)

    def candidates(self) -> np.ndarray:
        """(2, pair): neighbours when sorted by which side of some random planes each lies on."""
        rng, pairs, grey = np.random.default_rng(0), [], self.means.mean(1)
        for number in range(_SORTS):
            # Each sort looks at one half of the image, so that a patch spoils only some of them.
            half = (self._places[number % 2] < 0.5) == (number % 4 < 2)
            planes = rng.standard_normal((len(half), _BITS), np.float32) * (half | ~half.any())[:, None]
            heights = grey @ planes + (number >= _SORTS - 2) * self.detail @ planes
            codes = np.packbits(heights > np.median(heights, 0), 1).view(">u4")[:, 0]
            order = np.lexsort((heights[:, 0], codes))
            for step in range(1, _NEIGHBOURS + 1):
                first, second = order[:-step], order[step:]
                close = np.bitwise_count(codes[first] ^ codes[second]) <= _BITS // 5
                pairs.append(np.minimum(first, second)[close] * len(self) + np.maximum(first, second)[close])
        found = np.stack(np.divmod(np.unique(np.concatenate(pairs)), len(self)))
        # Most are no copies, and plainly so: over a third of their cells differ by half their contrast.
        allowed = 0.5 * grey.std(1) + _DITHER[1]
        far = [
            (np.abs(grey[first] - grey[second]) > allowed[first, None]).mean(1) > 1 / 3
            for first, second in _pieces(found)
        ]
        return found[:, ~np.concatenate(far)]

    def distances(self, pairs: np.ndarray, view: View | None = None) -> np.ndarray:
        """At most 1 for copies. `view` chooses the cells to compare."""
        return np.concatenate([self._distances(piece, view) for piece in _pieces(pairs)])

    def _distances(self, pairs: np.ndarray, view: View | None) -> np.ndarray:
        first, second = pairs
        # What dithering alone would give does not count, so that images with little contrast have copies too.
        coarse_error = (((self.means[first] - self.means[second]) ** 2).mean(1) - self._dither[0] ** 2).clip(0)
        fine_error = ((self.detail[first] - self.detail[second]) ** 2 - self._dither[1] ** 2).clip(0)
        background = (self._backgrounds[first] + self._backgrounds[second]) / 2
        coarse = np.minimum(*(((self.means[each] - background) ** 2).mean(1) for each in pairs))
        fine = (self.detail[first] ** 2 + self.detail[second] ** 2) / 2
        allowed = np.ones(len(first), bool)
        if view:
            kept = view(coarse_error + fine_error / 10, coarse)
            coarse_error, fine_error, coarse, fine = (part * kept for part in (coarse_error, fine_error, coarse, fine))
            allowed = (coarse + fine).mean(1) > 10  # something must be left to compare
        # Noise is spread over the picture. A strong difference in a few cells is a difference of shape.
        # A full picture that was recompressed differs a little everywhere.
        untouched = _is_full(coarse) & ((coarse_error + fine_error > 0).mean(1) <= _PATCH)
        for error, faint in zip((coarse_error, fine_error), self._faint, strict=True):
            usual = (error * _but_the_worst(error)).mean(1)
            allowed &= error.max(1) <= np.where(untouched, faint / 4, faint) ** 2 + self._spread * usual
        slack = 0.01 + _COARSE * (coarse + fine / 4).mean(1)
        distances = np.maximum(coarse_error.mean(1) / slack, fine_error.mean(1) / (4 * slack + _FINE * fine.mean(1)))
        return np.where(allowed, distances, np.inf)

    def without_border_patch(self, error: np.ndarray, contrast: np.ndarray) -> np.ndarray:
        """On a blank background only a corner may differ, since a shape can reach the border elsewhere."""
        corners = np.where(self._in_corner, (self._places[0] < 0.5) + 2 * (self._places[1] < 0.5), -1)
        worst = (error @ (corners[:, None] == np.arange(4))).argmax(1)
        but_corner, but_patch = corners != worst[:, None], _but_the_worst(error * self._in_border)
        # A photodiode sits at the very edge.
        but_corner |= ((error * self._at_corner * ~but_corner).max(1) < self._faint[0] ** 2)[:, None]
        corner_will_do = (error * but_corner).max(1) < self._faint[0] ** 2
        return np.where((_is_full(contrast) & ~corner_will_do)[:, None], but_patch, but_corner)

    def without_any_patch(self, error: np.ndarray, contrast: np.ndarray) -> np.ndarray:
        return _but_the_worst(error) & (_is_full(contrast) & (not self._few_tones))[:, None]


def _pieces(pairs: np.ndarray) -> list[np.ndarray]:
    return np.array_split(pairs, 1 + pairs.shape[1] // _PAIRS_AT_ONCE, 1)


def _is_full(contrast: np.ndarray) -> np.ndarray:
    """Whether there is a picture all over the frame, in enough cells to spare some."""
    return (np.quantile(contrast, 0.6, 1) > np.maximum(2, 0.01 * contrast.mean(1))) & (contrast.shape[1] >= 25)


def _but_the_worst(error: np.ndarray) -> np.ndarray:
    spared = round(_PATCH * error.shape[1])
    return error <= np.partition(error, -1 - spared, 1)[:, -1 - spared, None]


def _merged(groups: np.ndarray, pairs: np.ndarray, most: int) -> np.ndarray:
    """Join the groups that these pairs link, unless that would make one of more than `most`."""
    graph = sparse.coo_array((np.ones(pairs.shape[1]), tuple(groups[pairs])), (groups.max() + 1,) * 2)
    joined = connected_components(graph, directed=False)[1]
    return np.unique(
        np.where(np.bincount(joined)[joined] <= most, joined, -1 - np.arange(len(joined))), return_inverse=True
    )[1][groups]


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
