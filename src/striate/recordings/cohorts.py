"""A stored recording as fits and scores use it: cohort by cohort, and fold by fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from striate.recordings.recording import Cohort
from striate.recordings.split import SPLITS


class Fold(NamedTuple):
    """One split of the images, as row numbers."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def held_out(self) -> np.ndarray:
        return np.concatenate([self.validation, self.test])

    def for_refit(self) -> "Fold":
        return Fold(np.concatenate([self.train, self.validation]), self.validation[:0], self.test)


def folds_of(recording: xr.Dataset, rows: np.ndarray | slice = slice(None)) -> list[Fold]:
    """A recording with one split has one. With `rows`, the numbers are places among those."""
    split = recording.split.values[rows]
    if "fold" not in recording.coords:
        return [Fold(*(np.flatnonzero(split == name) for name in SPLITS))]
    tested, validated = recording.fold.values[rows], recording.validation_fold.values[rows]
    return [
        Fold(
            np.flatnonzero((tested != fold) & (validated != fold)),
            np.flatnonzero(validated == fold),
            np.flatnonzero((tested == fold) & (split == "test")),
        )
        for fold in range(recording.fold.values.max() + 1)
    ]


def cohorts_of(recording: xr.Dataset) -> list[Cohort]:
    """Only the trials that exist are read."""
    if "cohort" not in recording:
        return [Cohort.of_all(recording.trials.values)]
    cohorts, numbers = [], recording.cohort.values
    shown, repeats = recording.cohort_shown.values, recording.cohort_repeats.values
    for number in np.unique(numbers):
        rows, neurons = np.flatnonzero(shown[number]), np.flatnonzero(numbers == number)
        cohorts.append(Cohort(rows, neurons, recording.trials.variable[: repeats[number], rows, neurons].values))
    return cohorts


def neuron_order(cohorts: Sequence[Cohort]) -> np.ndarray:
    """Where each of the recording's neurons is, among those of one cohort after another."""
    return np.concatenate([cohort.neurons for cohort in cohorts]).argsort()


def in_neuron_order(cohorts: Sequence[Cohort], values: Sequence[np.ndarray]) -> np.ndarray:
    """Join an array from each cohort, whose last axis is its neurons."""
    if len(values) == 1:
        return values[0]
    return np.concatenate(values, -1)[..., neuron_order(cohorts)]


def all_responses(cohorts: Sequence[Cohort]) -> np.ndarray:
    return np.concatenate([cohort.trials[~np.isnan(cohort.trials)] for cohort in cohorts])
