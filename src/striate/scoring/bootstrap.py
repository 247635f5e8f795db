"""The bootstrap: weights for test images and for neurons, and the estimates that they give.

Each resample draws one unit fewer than there are and scales the weights up (Rao & Wu 1988), which keeps
its variance unbiased with few units. Row 0 of every array is the data as they are.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from striate.scoring.metrics import ratio

ALPHA = 0.05
FEWEST_SESSIONS = 8  # with fewer, a bootstrap over them covers too seldom
_RANGES = {"r": (-1, 1), "auc": (0, 1), "auc_repeats": (0, 1), "r2": (0, 1)}


def _draw(units: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    weights = np.ones((resamples + 1, units))
    if units > 1:
        weights[1:] = rng.multinomial(units - 1, np.full(units, 1 / units), resamples) * units / (units - 1)
    return weights


class ImageResamples:
    """Draws whole groups: families, or identical images."""

    def __init__(self, groups: np.ndarray, resamples: int, seed: int = 0) -> None:
        distinct, member = np.unique(groups, return_inverse=True)
        self._members = sparse.csr_array((np.ones(len(groups)), (member, np.arange(len(groups)))))
        self._weights = _draw(len(distinct), resamples, np.random.default_rng([seed, 0]))
        self.df = len(distinct) - 1

    def total(self, values: np.ndarray) -> np.ndarray:
        return self._weights @ (self._members @ values)


class NeuronResamples:
    """Draws whole sessions where there are enough, and otherwise neurons within each session."""

    def __init__(self, names: np.ndarray, sessions: np.ndarray | None, resamples: int, seed: int = 0) -> None:
        # The same neurons get the same draws under every model, which pairs their differences.
        rng = np.random.default_rng([seed, 1, zlib.crc32(repr(list(map(str, names))).encode())])
        _, session, sizes = np.unique(
            np.zeros(len(names)) if sessions is None else sessions, return_inverse=True, return_counts=True
        )
        self.over_sessions = len(sizes) >= FEWEST_SESSIONS
        if self.over_sessions:
            self.weights, self.df = _draw(len(sizes), resamples, rng)[:, session], len(sizes) - 1
            return
        # A session of one neuron shows no spread, so such sessions are pooled, if need be with the next smallest.
        pooled = np.argsort(sizes, kind="stable")[: max(2, (sizes == 1).sum()) * (1 in sizes)]
        strata = np.where(np.isin(session, pooled), -1, session)
        self.weights = np.empty((resamples + 1, len(names)))
        for stratum in np.unique(strata):
            self.weights[:, strata == stratum] = _draw((strata == stratum).sum(), resamples, rng)
        self.df = len(names) - len(np.unique(strata))

    def pooled(self, top: np.ndarray, bottom: np.ndarray | float = 1.0) -> np.ndarray:
        """The sum of `top` over the sum of `bottom`, over the neurons that have both: by default a mean."""
        weights = self.weights * np.isfinite(top + bottom)
        return ratio((weights * np.nan_to_num(top)).sum(1), (weights * np.nan_to_num(bottom)).sum(1))


@dataclass(frozen=True)
class Estimate:
    """A value and its resamples. Its interval is Student's, on the resamples' SD."""

    values: np.ndarray
    df: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.values - other.values, min(self.df, other.df))

    @property
    def value(self) -> Any:
        return self.values[0]

    @property
    def se(self) -> Any:
        draws = self.values[1:]
        count = np.isfinite(draws).sum(0)
        return np.sqrt(ratio(np.nansum((draws - ratio(np.nansum(draws, 0), count)) ** 2, 0), count - 1))

    def interval(self) -> tuple[Any, Any]:
        reach = special.stdtrit(self.df, 1 - ALPHA / 2) * self.se
        return self.value - reach, self.value + reach

    def columns(self, name: str) -> dict[str, Any]:
        low, high = np.clip(self.interval(), *_RANGES.get(name, (None, None)))
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}

    def p_above(self, bound: float) -> float:
        """The one-sided p-value against the truth's being `bound` or less."""
        return float(special.stdtr(self.df, (bound - self.value) / np.maximum(self.se, 1e-12)))

    @property
    def p(self) -> float:
        """Two-sided, against zero."""
        return 1 - abs(1 - 2 * self.p_above(0))

    def p_equivalent(self, margin: float) -> float:
        """Two one-sided tests, against a size of `margin` or more."""
        return max(self.p_above(-margin), 1 - self.p_above(margin))
