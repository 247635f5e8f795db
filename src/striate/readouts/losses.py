"""The three losses, as functions of the drive z = w.x + b, and the responses they are measured against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from striate.errors import StriateError

POISSON_ELU, POISSON_EXP, GAUSSIAN = range(3)


def loss_code(family: str, link: str) -> int:
    """The kernels' name for a family and link. The Gaussian family has no link."""
    if family not in ("poisson", "gaussian"):
        raise StriateError(f'family must be "auto", "poisson" or "gaussian", not {family!r}.')
    if link not in ("elu", "exp"):
        raise StriateError(f'link must be "elu" or "exp", not {link!r}.')
    return GAUSSIAN if family == "gaussian" else POISSON_ELU if link == "elu" else POISSON_EXP


def rate(drive: np.ndarray, loss: int) -> np.ndarray:
    """The predicted response."""
    if loss == POISSON_ELU:
        return np.where(drive > 1, drive, np.exp(np.minimum(drive, 1) - 1))
    # An absurd prediction must stay finite, so that it is scored as absurd and not as missing.
    return np.exp(np.minimum(drive, 80)) if loss == POISSON_EXP else drive


def drives_for(rates: np.ndarray, loss: int) -> np.ndarray:
    """The inverse of `rate`."""
    if loss == GAUSSIAN:
        return rates
    with np.errstate(divide="ignore"):
        return np.where(rates > 1, rates, np.log(rates) + 1) if loss == POISSON_ELU else np.log(rates)


def drive_for(response: float, loss: int) -> float:
    return float(drives_for(np.asarray(response), loss))


@njit(cache=True, nogil=True)
def evaluate(
    drive: np.ndarray, response: np.ndarray, share: np.ndarray, loss: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss summed in float64, with its slope and curvature at each stimulus."""
    total = 0.0
    slope = np.zeros(len(drive), np.float32)
    curvature = np.zeros(len(drive), np.float32)
    for i in range(len(drive)):
        if share[i] == 0:
            continue
        z, y = drive[i], response[i]
        if loss == GAUSSIAN:
            value, first, second = 0.5 * (z - y) ** 2, z - y, 1.0
        elif loss == POISSON_ELU and z > 1:
            # The true curvature, y / z^2, vanishes at y = 0; a floor keeps Newton steps finite.
            value, first, second = z - y * math.log(z), 1 - y / z, max(y, 0.02 * z) / z**2
        else:
            log_rate = z - 1 if loss == POISSON_ELU else z
            second = math.exp(log_rate)
            value, first = second - y * log_rate, second - y
        total += share[i] * value
        slope[i] = share[i] * first
        curvature[i] = share[i] * second
    return total, slope, curvature


@dataclass(frozen=True)
class Targets:
    """Trial means and each stimulus's share of the neuron's trials, both (neuron, stimulus).

    A loss on these has the same optimum as the mean loss over single trials.
    """

    response: np.ndarray
    share: np.ndarray

    @classmethod
    def from_trials(cls, trials: np.ndarray) -> Self:
        """`trials` is (repeat, stimulus, neuron), NaN where a trial is missing."""
        counts = np.isfinite(trials).sum(0).T
        response = np.nansum(trials, 0, dtype=np.float64).T / np.maximum(counts, 1)
        share = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        return cls(np.ascontiguousarray(response), np.ascontiguousarray(share))

    def of(self, neurons: Sequence[int] | np.ndarray) -> Self:
        return type(self)(self.response[neurons], self.share[neurons])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each neuron's mean, and the SD of its trial means."""
        mean = (self.response * self.share).sum(1)
        return mean, np.sqrt(((self.response - mean[:, None]) ** 2 * self.share).sum(1))
