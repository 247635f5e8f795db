"""The Gaussian process of one field: its marginal likelihood, and its posterior.

A neuron's mean response to an image is b + w.z + noise, for pooled features z. The prior of w has unit variance, that
of b is flat, and the noise has the variance `penalty` / precision. The overall scale is at its most likely value.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch

# As shares of the kernel's mean diagonal.
PENALTIES = 10.0 ** np.arange(-3, 3.01, 0.125)
# Repeats average a trial's noise away, but not what the model misses. That is taken to be this share of the noise.
MISFIT = 0.25
Spectrum = tuple[np.ndarray, np.ndarray]  # a kernel's eigenvalues, and its eigenvectors as (image, component)
_TOLERANCE, _MOST_STEPS = 1e-3, 1000


class Observed(NamedTuple):
    """Both are (image, neuron). An image that a neuron never saw has a precision and a response of 0."""

    response: np.ndarray
    precision: np.ndarray

    @classmethod
    def from_trials(cls, trials: np.ndarray) -> Self:
        counts = np.isfinite(trials).sum(0)
        return cls(np.nansum(trials, 0, dtype=float) / np.maximum(counts, 1), counts / (1 + MISFIT * counts))

    def of(self, images: np.ndarray | slice, neurons: np.ndarray | slice = slice(None)) -> Self:
        return type(self)(self.response[images][:, neurons], self.precision[images][:, neurons])

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        return (values * self.precision).sum(0) / np.maximum(self.precision.sum(0), 1e-300)

    @property
    def centred(self) -> np.ndarray:
        return self.response - self.mean_of(self.response)


class Evidence(NamedTuple):
    """For each neuron, at its best penalty."""

    gain: np.ndarray  # in log marginal likelihood, over a constant
    penalty: np.ndarray
    left_out: np.ndarray  # (image, neuron): each image's prediction from all the others, about the mean


class Lesson:
    """Some images' responses, in the form in which one eigendecomposition serves every neuron.

    It is exact where all neurons had the same trials. Elsewhere they share the mean precisions, and each one's
    responses are scaled to keep their covariance with the features; the scatter that this adds is not its noise.
    """

    def __init__(self, observed: Observed) -> None:
        self._level = np.maximum(observed.precision.mean(0), 1e-300)
        relative = observed.precision / self._level
        shared = np.maximum(relative.mean(1, keepdims=True), 1e-12)
        self.root = np.sqrt(shared / shared.mean()).astype(np.float32)
        self._scatter = ((relative - self.root**2) ** 2 / self.root**2).mean(0)
        responses = observed.centred * relative / self.root
        self._sd = np.maximum(np.sqrt((responses**2).mean(0)), 1e-300)
        self.responses = (responses / self._sd).astype(np.float32)

    def _levelled(self, values: np.ndarray) -> np.ndarray:
        """Weighted, and less the weighted mean, down each column."""
        return self.root * (values - self.root.T**2 @ values / len(values))

    def spectrum(self, values: np.ndarray, is_kernel: bool) -> Spectrum:
        """`values` are these images' pooled features, or their kernel."""
        values = self._levelled(values)
        gram = self._levelled(values.T) if is_kernel else values.T @ values
        variances, vectors = (each.numpy() for each in torch.linalg.eigh(torch.from_numpy(gram)))
        kept = variances > 1e-6 * variances[-1]  # the rest is rounding
        variances, vectors = variances[kept], vectors[:, kept]
        return variances.astype(float), vectors if is_kernel else values @ vectors / np.sqrt(variances)

    def evidence(self, spectrum: Spectrum, neurons: np.ndarray) -> Evidence:
        variances, vectors = spectrum
        responses, count = self.responses[:, neurons], len(vectors)
        projected = vectors.T @ responses
        penalties = PENALTIES * (variances.sum() / count or 1)
        learnt = variances / (variances + penalties[:, None])  # (penalty, component)
        unexplained = np.maximum(1 - learnt @ projected.astype(float) ** 2 / count, 1e-7)
        gains = (np.log1p(-learnt).sum(1)[:, None] - (count - 1) * np.log(unexplained)) / 2
        best = gains.argmax(0)

        kept = np.float32(learnt[best].T)
        leverage = np.minimum(vectors**2 @ kept + self.root**2 / count, 0.999)
        left_out = (vectors @ (kept * projected) - leverage * responses) / (1 - leverage)
        penalty = np.maximum(penalties[best] - self._scatter[neurons] * variances.sum() / count, penalties[best] / 30)
        return Evidence(
            gains.max(0),
            np.maximum(penalty, penalties[0]) * self._level[neurons],
            left_out * self._sd[neurons] / self.root,
        )


def posterior(
    kernel_times: Callable[[np.ndarray], np.ndarray], observed: Observed, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's weight in each neuron's posterior mean, by conjugate gradients, and whether they converged."""
    root, total = np.sqrt(observed.precision).astype(np.float32), observed.precision.sum(0, np.float32)
    residual = root * observed.centred
    sd = np.maximum(np.sqrt((residual**2).sum(0)), 1e-300)
    residual, penalty = (residual / sd).astype(np.float32), penalty.astype(np.float32)
    solution, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(0)
    for _ in range(_MOST_STEPS):
        if not (is_open := size > _TOLERANCE**2).any():
            break
        applied = root * kernel_times(root * direction)
        applied += penalty * direction - root * ((root * applied).sum(0) / total)
        step = np.divide(size, (direction * applied).sum(0), out=np.zeros_like(size), where=is_open)
        solution, residual = solution + step * direction, residual - step * applied
        previous, size = size, (residual**2).sum(0)
        direction = residual + np.divide(size, previous, out=np.zeros_like(size), where=is_open) * direction
    return root * solution * sd, size <= _TOLERANCE**2
