"""Scores for each neuron. Trials are (repeat, stimulus, neuron), NaN where a trial is missing."""

from functools import cached_property

import numpy as np

from striate.recordings.trials import FEWEST_REPEATED

FEWEST_STIMULI = 4


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where the bottom is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def _mean(values: np.ndarray, axis: int | tuple[int, ...] = 0) -> np.ndarray:
    """np.nanmean, without a warning for neurons that have no values."""
    return _ratio(np.nansum(values, axis), np.isfinite(values).sum(axis))


def _variance(values: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum((values - _mean(values)) ** 2, 0), np.isfinite(values).sum(0) - 1)


def varies(values: np.ndarray) -> np.ndarray:
    """Whether a correlation with each column is defined."""
    enough = np.isfinite(values).sum(0) >= FEWEST_STIMULI
    return enough & (np.fmax.reduce(values, 0) > np.fmin.reduce(values, 0))


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r for each column, over the rows that both have; NaN if either is constant."""
    both = np.isfinite(first) & np.isfinite(second)
    first, second = (np.where(both, values, np.nan).astype(np.float64) for values in (first, second))
    defined = varies(first) & varies(second)
    first, second = np.nan_to_num(first - _mean(first)), np.nan_to_num(second - _mean(second))
    norms = np.sqrt((first**2).sum(0) * (second**2).sum(0))
    return _ratio((first * second).sum(0), np.where(defined, norms, 0)).clip(-1, 1)


class Responses:
    """One split's trials, with the statistics that scoring any prediction of them needs."""

    def __init__(self, trials: np.ndarray) -> None:
        self.trials = trials
        self.counts = np.isfinite(trials).sum(0)
        self.mean = _mean(trials)
        self._spread = _variance(trials)  # across repeats, for each stimulus and neuron

    @cached_property
    def noise(self) -> np.ndarray:
        """The variance across repeats, averaged over stimuli."""
        return np.where((self.counts > 1).sum(0) >= FEWEST_REPEATED, _mean(self._spread), np.nan)

    @cached_property
    def explainable_variance(self) -> np.ndarray:
        return _variance(self.trials.reshape(-1, self.trials.shape[2])) - self.noise

    @cached_property
    def r_ceiling(self) -> np.ndarray:
        """The r that the true rates would score against the trial means (Schoppe et al. 2016)."""
        noise_in_mean = _mean(_ratio(np.where(self.counts > 1, self._spread, self.noise), self.counts))
        share = 1 - _ratio(noise_in_mean, _variance(self.mean))
        return np.sqrt(np.where((share > 0) & np.isfinite(self.noise), share, np.nan))

    @cached_property
    def fully_repeated(self) -> np.ndarray:
        """The neurons with the most repeats of a typical stimulus: in the paper, those with four."""
        typical = np.ma.median(np.ma.masked_equal(self.counts, 0), axis=0).filled(0)
        return (typical == typical.max()) & (typical >= 2)

    def r(self, prediction: np.ndarray) -> np.ndarray:
        return correlation(prediction, self.mean)

    def feve(self, prediction: np.ndarray) -> np.ndarray:
        """The fraction of explainable variance explained; NaN if none is explainable, and never clipped."""
        within = np.nan_to_num(self._spread) * np.maximum(self.counts - 1, 0)
        squares = np.where(self.counts > 0, self.counts * (prediction - self.mean) ** 2 + within, 0)
        error = _ratio(squares.sum(0), self.counts.sum(0))
        return 1 - _ratio(error - self.noise, self.explainable_variance)

    def r_single_trial(self, prediction: np.ndarray) -> np.ndarray:
        """The correlation with each repeat, averaged. `prediction` may differ by repeat."""
        predictions = np.broadcast_to(prediction, self.trials.shape)
        return _mean(np.array([correlation(*pair) for pair in zip(predictions, self.trials, strict=True)]))

    def paper_ceiling(self) -> tuple[np.ndarray, np.ndarray]:
        """Each trial against the mean of the others (lower), and of all (upper)."""
        others = _ratio(np.nansum(self.trials, 0) - self.trials, self.counts - 1)
        lower, upper = (self.r_single_trial(estimate) for estimate in (others, self.mean))
        return np.where(self.fully_repeated, lower, np.nan), np.where(self.fully_repeated, upper, np.nan)
