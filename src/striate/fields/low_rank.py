"""Each neuron's weights over places and channels, as the sum of a few products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import sparse

KEPT_ENERGY = 0.995  # of the squared standardised weights


def compress(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (place, channel) to (part, place) and (part, channel). The parts over channels are orthonormal."""
    reached = np.flatnonzero(weights.any(1))
    size = np.abs(weights).max(initial=1e-300)
    own = (weights[reached] / size).astype(float)
    is_tall = len(own) > own.shape[1]
    energy, vectors = (each[..., ::-1] for each in np.linalg.eigh(own.T @ own if is_tall else own @ own.T))
    rank = int((energy.cumsum() - energy < KEPT_ENERGY * energy.sum()).sum())
    channels = vectors[:, :rank].T if is_tall else (vectors[:, :rank] / np.sqrt(energy[:rank])).T @ own
    places = np.zeros((rank, len(weights)))
    places[:, reached] = size * channels @ own.T
    return places, channels


@dataclass(frozen=True)
class LowRank:
    """The weights of the features as they were given. Neurons' parts follow one another."""

    n_parts: np.ndarray  # (neuron,)
    places: np.ndarray  # (part, place)
    channels: np.ndarray  # (part, channel)

    @cached_property
    def _ends(self) -> np.ndarray:
        return self.n_parts.cumsum()

    def of(self, neuron: int) -> tuple[np.ndarray, np.ndarray]:
        own = slice(self._ends[neuron] - self.n_parts[neuron], self._ends[neuron])
        return self.places[own], self.channels[own]

    @classmethod
    def join(cls, neurons: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        places, channels = zip(*neurons, strict=True)
        return cls(np.array([len(each) for each in places]), np.concatenate(places), np.concatenate(channels))

    @classmethod
    def in_order(cls, several: Sequence[Self], order: np.ndarray) -> Self:
        """Some of all their neurons."""
        neurons = [each.of(neuron) for each in several for neuron in range(len(each.n_parts))]
        return cls.join([neurons[place] for place in order])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.n_parts), self.places.shape[1] * self.channels.shape[1]

    def __matmul__(self, features: np.ndarray) -> np.ndarray:
        """As a (neuron, feature) matrix would, for (feature, image) or (feature,)."""
        out = np.empty((len(self.n_parts), *features.shape[1:]))
        step, precision = max(1, 2**24 // self.shape[1]), np.result_type(features, np.float32)
        for start in range(0, len(out), step):
            out[start : start + step] = self._dense(range(start, min(start + step, len(out))), precision) @ features
        return out

    def _dense(self, neurons: range, precision: Any = float) -> np.ndarray:
        parts = (self.of(neuron) for neuron in neurons)
        return np.array([np.matmul(places.T, channels, dtype=precision).ravel() for places, channels in parts])

    def to_sparse(self) -> sparse.csr_array:
        return sparse.csr_array(self._dense(range(len(self.n_parts))))

    def plus(self, weights: sparse.csr_array) -> Self:
        """A few more weights for each neuron, with a part for each channel or place that has any."""
        neurons = []
        for neuron in range(len(self.n_parts)):
            (places, channels), more = self.of(neuron), weights[[neuron]].toarray().reshape(self.places.shape[1], -1)
            rows, columns = more.any(1), more.any(0)
            if rows.sum() <= columns.sum():
                parts = np.equal.outer(np.flatnonzero(rows), range(len(rows))), more[rows]
            else:
                parts = more.T[columns], np.equal.outer(np.flatnonzero(columns), range(len(columns)))
            neurons.append((np.vstack([places, parts[0]]), np.vstack([channels, parts[1]], dtype=channels.dtype)))
        return self.join(neurons)

    def times(self, factor: float) -> Self:
        return replace(self, places=self.places * factor)

    def to_variables(self) -> dict[str, tuple]:
        return {
            "n_parts": ("neuron", self.n_parts),
            "n_weights": ("neuron", self.n_parts * (self.places.shape[1] + self.channels.shape[1])),
            "place_weight": (("part", "place"), self.places),
            "channel_weight": (("part", "channel"), self.channels),
        }

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        return cls(fit.n_parts.values.ravel(), fit.place_weight.values, fit.channel_weight.values)
