"""A layer's maps, standardised, and pooled by a field."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag

from striate.errors import StriateError
from striate.features.source import VARIANCE_FLOOR
from striate.fields.lattice import Field, Grid, Lattice, Prior, prior_of

FEWEST_CELLS = 7  # along the longer side of a map that has been halved
# A map of many channels is reduced to its principal components: at least so many, and with this share of the variance.
FOR_SOLVING, FOR_SEARCHING = (256, 0.9), (64, 0.6)
_SAMPLED_CELLS, _LARGEST = 10_000, 1e30
_CACHED_VALUES = 2**18
_BLOCK = 1.2  # the widest block of cells that is read as one, in SDs of the smoothness


class _Resolution(NamedTuple):
    """A grid, with each block of so many cells a side summed into one."""

    block: int
    values: np.ndarray  # (image, row, column, channel)
    positions: list[np.ndarray]

    def halved(self) -> "_Resolution":
        values = torch.from_numpy(self.values).permute(0, 3, 1, 2)
        sums = torch.nn.functional.avg_pool2d(values, 2, ceil_mode=True, divisor_override=1)
        positions = [np.array([each[n : n + 2].mean() for n in range(0, len(each), 2)]) for each in self.positions]
        return _Resolution(2 * self.block, sums.permute(0, 2, 3, 1).contiguous().numpy(), positions)


class Maps:
    """Each unit is centred, and each channel scaled, over the `training` images and with no regard to any response.

    `values` are (value - mean) / (place_scale * channel_scale), times `components` if there are any.
    """

    def __init__(
        self, blocks: Iterable[np.ndarray], shape: tuple[int, int], grids: Sequence[Grid], training: np.ndarray
    ) -> None:
        """Read (image, column) blocks, left to right. `shape` is the images and columns; channels run fastest."""
        self.grids, self.lattice = grids, Lattice(grids)
        self._spans = [slice(*ends) for ends in pairwise(accumulate((y * x for y, x in grids), initial=0))]
        self.n_places = self._spans[-1].stop
        flat, self.mean, variance = _centred(blocks, shape, training)
        self.values = flat.reshape(len(flat), self.n_places, -1)  # (image, place, channel)
        self._standardise(variance.reshape(self.n_places, -1))
        self.components: np.ndarray | None = None  # (channel, component)
        self.n_searched = self.values.shape[2]
        if self.n_places > 1 and self.n_searched > FOR_SEARCHING[0] and variance.any():
            self._rotate(training)
        self.spectra: dict[tuple, Any] = {}  # that searches leave for others, such as the audit's
        self._resolutions = []
        for grid, span in zip(grids, self._spans, strict=True):
            each = [_Resolution(1, self.values[:, span].reshape(len(flat), *grid, -1), self.lattice.positions(grid))]
            while max(each[-1].values.shape[1:3]) >= 2 * FEWEST_CELLS - 1:
                each.append(each[-1].halved())
            self._resolutions.append(each)

    def _standardise(self, variance: np.ndarray) -> None:
        def scale(variances: np.ndarray) -> np.ndarray:
            return np.sqrt(variances + VARIANCE_FLOOR * variances.mean()) if variances.any() else variances + 1

        by_grid = scale(np.array([variance[span].mean() for span in self._spans]))
        self.place_scale = np.repeat(by_grid, [y * x for y, x in self.grids])
        self.channel_scale = scale((variance / self.place_scale[:, None] ** 2).mean(0))
        scales = np.outer(self.place_scale, self.channel_scale)
        torch.from_numpy(self.values).div_(torch.from_numpy(np.float32(scales)))
        self._place_variance = (variance / scales**2).sum(1)

    def _rotate(self, training: np.ndarray) -> None:
        """In place: a second copy may not fit in memory."""
        cells = self.values.reshape(-1, self.values.shape[2])
        images, places = np.divmod(np.random.default_rng(0).permutation(len(training) * self.n_places), self.n_places)
        sample = self.values[training[images[:_SAMPLED_CELLS]], places[:_SAMPLED_CELLS]]
        variances, vectors = (each.numpy()[..., ::-1] for each in torch.linalg.eigh(torch.tensor(sample.T @ sample)))
        kept, self.n_searched = (
            min(len(variances), max(fewest, 1 + int((variances.cumsum() < share * variances.sum()).sum())))
            for fewest, share in (FOR_SOLVING, FOR_SEARCHING)
        )
        self.components = vectors[:, :kept].copy()
        rotated = cells.ravel()[: len(cells) * kept].reshape(-1, kept)
        for start in range(0, len(cells), 4096):
            rotated[start : start + 4096] = cells[start : start + 4096] @ self.components
        self.values = rotated.reshape(*self.values.shape[:2], kept)

    def raw_channels(self, weights: np.ndarray) -> np.ndarray:
        """From weights for the last axis of `values` to weights for the layer's channels."""
        return (weights if self.components is None else weights @ self.components.T) / self.channel_scale

    def _priors(self, field: Field) -> Iterator[tuple[_Resolution, Prior]]:
        """Smooth weights gain nothing from fine cells, so each grid is read at the coarsest that will do."""
        for grid, resolutions in zip(self.grids, self._resolutions, strict=True):
            cells = max(1, _BLOCK * min(field.size, field.smoothness) * max(grid))
            resolution = [each for each in resolutions if each.block <= cells][-1]
            rows, columns = resolution.positions
            yield resolution, prior_of(field, rows, columns, 1 / resolution.block)

    def pooled(self, field: Field, images: np.ndarray, channels: int | None = None) -> np.ndarray:
        """(image, rank x channel): the features whose products are the field's kernel."""
        priors, channels = list(self._priors(field)), channels or self.values.shape[2]
        pooled, first = np.empty((len(images), sum(prior.rank for _, prior in priors), channels), np.float32), 0
        for resolution, prior in priors:
            window = resolution.values[:, prior.rows, prior.columns, :channels]
            ends = list(accumulate(map(len, prior.across), initial=first))
            step, first = max(1, _CACHED_VALUES // window[0].size), ends[-1]
            for some in (slice(start, start + step) for start in range(0, len(images), step)):
                own = window[images[some]]
                summed = (prior.down @ own.reshape(*own.shape[:2], -1)).reshape(len(own), -1, *own.shape[2:])
                for n, across in enumerate(prior.across):
                    np.matmul(across, summed[:, n], out=pooled[some, ends[n] : ends[n + 1]])
        return pooled.reshape(len(images), -1)

    def basis(self, field: Field) -> np.ndarray:
        """(place, rank): the weights by which `pooled` sums the places."""
        parts = []
        for grid, (resolution, prior) in zip(self.grids, self._priors(field), strict=True):
            whole = np.zeros((*resolution.values.shape[1:3], prior.rank), np.float32)
            whole[prior.rows, prior.columns] = prior.as_maps()
            cells = whole.repeat(resolution.block, 0).repeat(resolution.block, 1)[: grid[0], : grid[1]]
            parts.append(cells.reshape(-1, prior.rank))
        return block_diag(*parts)

    @property
    def positions(self) -> np.ndarray:
        """(place, 2)."""
        meshes = (np.meshgrid(*self.lattice.positions(grid), indexing="ij") for grid in self.grids)
        return np.concatenate([np.stack(mesh, -1).reshape(-1, 2) for mesh in meshes])

    def strongest_places(self, images: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """The place whose channels covary most with each column of `responses`, which is (image, neuron)."""
        spread = np.zeros((responses.shape[1], len(self.values)), np.float32)
        spread[:, images] = responses.T
        step, energy = max(1, 2**14 // self.values.shape[2]), []
        for start in range(0, self.n_places, step):
            part = self.values[:, start : start + step]
            covariance = (spread @ part.reshape(len(part), -1)).reshape(len(spread), *part.shape[1:])
            energy.append(np.einsum("npc,npc->np", covariance, covariance))
        floor = VARIANCE_FLOOR * self._place_variance.mean() or 1
        return (np.concatenate(energy, 1) / (self._place_variance + floor)).argmax(1)


def _centred(blocks: Iterable[np.ndarray], shape: tuple[int, int], training: np.ndarray) -> tuple[np.ndarray, ...]:
    """The values in float32, and each column's mean and variance."""
    values, (mean, variance), start = np.empty(shape, np.float32), np.empty((2, shape[1])), 0
    for block in blocks:
        for left in range(0, block.shape[1], 1024):
            tile = torch.from_numpy(block[:, left : left + 1024].copy())
            tile = tile.float() if tile.dtype == torch.float16 else tile.double()
            to, origin = slice(start + left, start + left + tile.shape[1]), tile[training[0]].clone()
            own = tile.sub_(origin)[training]  # measured from one of its values, a constant's variance is exactly zero
            shift = own.mean(0)
            torch.from_numpy(values)[:, to] = tile.sub_(shift)
            mean[to], variance[to] = (origin + shift).numpy(), own.sub_(shift).square_().mean(0).numpy()
        start += block.shape[1]
    if not (is_usable := variance < _LARGEST**2).all():
        raise StriateError(f"Feature {is_usable.argmin()} holds NaN or infinite values, or some beyond {_LARGEST:g}.")
    return values, mean, variance
