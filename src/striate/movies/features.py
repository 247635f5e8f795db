"""What each model sees of a window: its recent frames or their spectra, as whitened principal components."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, linalg, signal


def spectrum(frames: np.ndarray) -> np.ndarray:
    """Of each frame under a Hann taper, which keeps its edges from spreading power along the axes."""
    rows, columns = (signal.windows.hann(side + 2)[1:-1] for side in frames.shape[-2:])
    return fft.fft2(frames * np.outer(rows, columns).astype(frames.dtype))


def frame_features(frames: np.ndarray, model: str) -> np.ndarray:
    """(bin, feature), from frames whose mean grey is zero."""
    if model in ("linear", "rbf_svm"):
        return frames.reshape(len(frames), -1)
    # A real frame's spectrum holds each frequency twice.
    number = np.arange(np.prod(frames.shape[1:])).reshape(frames.shape[1:])
    waves = spectrum(frames)[:, number <= np.roll(number[::-1, ::-1], 1, (0, 1))]
    if model == "fourier_power":
        return np.abs(waves) ** 2
    return np.maximum(np.hstack([waves.real, -waves.real, waves.imag, -waves.imag]), 0)


def with_history(features: np.ndarray, bins: np.ndarray, history: int) -> np.ndarray:
    """(bin, lag x feature), from lag 0, which is the bin's own frame."""
    return features[bins[:, None] - np.arange(history)].reshape(len(bins), -1)


@dataclass(frozen=True)
class Whitening:
    mean: np.ndarray
    axes: np.ndarray  # (feature, component), scaled to give unit variance
    variance_kept: float

    @classmethod
    def learn(cls, train: np.ndarray, components: int | None) -> Self:
        """By default as the paper: 200 components, which kept over 90% of the variance. White noise needs more."""
        mean = train.mean(0, dtype=np.float64)
        centred = train - mean
        covariance = centred.T @ centred / len(train)
        values, vectors = linalg.eigh(covariance, driver="evd")
        components = components or max(200, int((np.cumsum(values[::-1]) < 0.9 * values.sum()).sum()) + 1)
        values, vectors = values[-components:], vectors[:, -components:]
        kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]  # whitening the rest would amplify rounding
        return cls(mean, vectors[:, kept] / np.sqrt(values[kept]), values[kept].sum() / (covariance.trace() or 1))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) @ self.axes
