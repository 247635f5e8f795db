"""One cohort's held-out responses, and a fit's predictions of them.

Folds learn different means, and a fold whose own mean is high was trained on a low one. Pooled as they are, their
predictions would correlate below zero with pure noise. So correlations are taken about each fold's own means.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from striate.recordings.cohorts import folds_of
from striate.recordings.recording import Cohort
from striate.recordings.trials import FEWEST_REPEATED, differs
from striate.scoring.bootstrap import ALPHA, ImageResamples
from striate.scoring.metrics import Responses, mean_of, ratio, varies
from striate.scoring.noise import Drift, find_drift, signal_p

FLAGS = {
    "unmeasured": "having no trials on training images",
    "silent": "a response that never varies on training images",
    "low_reliability": 'a reliability below "min_reliability", or no repeats to measure it by',
    "no_validation_signal": "too few or unvarying responses to validation images",
    "no_test_signal": "too few or unvarying responses to test images",
}
# Why a neuron has no FEVE or CCnorm of its own.
NOISE_FLAGS = {
    "no_repeats": f"having under {FEWEST_REPEATED} test images that were shown more than once",
    "drifting": "a gain that changes so much from repeat to repeat that their noise cannot be measured",
    "unreliable": "repeats that agree no better than chance allows",
}


class Unscored(NamedTuple):
    """A fit's predictions, as (image, neuron)."""

    test: np.ndarray
    validation: list[np.ndarray]  # of each fold


class Predicted(NamedTuple):
    values: np.ndarray  # (test image, neuron)
    levelled: np.ndarray  # with folds: about each one's mean, and on one scale
    r_validation: np.ndarray  # (fold, neuron)


class HeldOut:
    def __init__(self, recording: xr.Dataset, cohort: Cohort, images: ImageResamples) -> None:
        self.cohort, self.folds = cohort, folds_of(recording, cohort.rows)
        places = np.concatenate([fold.test for fold in self.folds])
        self.rows = cohort.rows[places]  # of its test images, in the recording
        self.fold = np.repeat(range(len(self.folds)), [len(fold.test) for fold in self.folds])
        self.images = images.of(self.rows)

        self.mean = mean_of(cohort.trials)
        self.fitted = np.array([varies(self.mean[fold.train]) for fold in self.folds])
        least = recording.attrs.get("min_reliability")
        # Each fold chooses its neurons without its own test images, and tests only those.
        self.kept = self.reliability >= least if least else np.ones_like(self.fitted)
        self.validation = [Responses(self.mean[None, fold.validation]) for fold in self.folds]
        self.validated = self.fitted & self.kept & np.array([varies(each.mean) for each in self.validation])
        self.test = Responses(np.where(self.kept[self.fold], cohort.trials[:, places], np.nan))

    @cached_property
    def reliability(self) -> np.ndarray:
        """(fold, neuron): the share of the variance of the trial means that is signal, outside the test images."""
        outside = (self.cohort.trials[:, np.r_[fold.train, fold.validation]] for fold in self.folds)
        return np.array([Responses(trials).r_ceiling ** 2 for trials in outside])

    def _about_fold_means(self, values: np.ndarray) -> np.ndarray:
        centred = np.where(self.test.counts > 0, values, np.nan).astype(float)
        for number in range(len(self.folds)):
            own = centred[self.fold == number]
            centred[self.fold == number] = (own - mean_of(own)) * differs(own)
        return centred

    @cached_property
    def levelled(self) -> Responses:
        """The test trials as correlations see them. The variance that centring takes from a fold is put back."""
        if len(self.folds) == 1:
            return self.test
        sizes = np.array([(self.test.counts[self.fold == number] > 0).sum(0) for number in range(len(self.folds))])
        means = self._about_fold_means(self.test.mean) * np.sqrt(ratio(sizes, sizes - 1))[self.fold]
        return Responses(self.test.trials - self.test.mean + means)

    @cached_property
    def drift(self) -> Drift:
        return find_drift(self.cohort.trials)

    @cached_property
    def steady(self) -> Responses:
        """The test trials as the noise-corrected scores see them."""
        return Responses(self.drift.removed_from(self.test.trials)) if any(map(np.any, self.drift)) else self.test

    @cached_property
    def resampled(self) -> Responses:
        return Responses(self.levelled.trials, self.images.total)

    @cached_property
    def steady_resampled(self) -> Responses:
        return self.resampled if self.steady is self.levelled else Responses(self.steady.trials, self.images.total)

    @cached_property
    def flag(self) -> np.ndarray:
        """Why a neuron enters no mean or test. It depends on no model."""
        reasons = [
            np.isnan(self.mean[np.concatenate([fold.train for fold in self.folds])]).all(0),
            ~self.fitted.all(0),
            ~self.kept.any(0),
            ~self.validated.any(0),
            ~varies(self.levelled.mean),
        ]
        return np.select(reasons, list(FLAGS), "ok")

    @cached_property
    def noise_flag(self) -> np.ndarray:
        """A ratio to a ceiling that may be zero can take any value. It depends on no model."""
        overall, on_test = (signal_p(trials, self.drift) for trials in (self.cohort.trials, self.test.trials))
        alpha = ALPHA if len(self.folds) == 1 else ALPHA / 5  # with folds the two are one test
        reliable = (overall < alpha) & (on_test < alpha) & (self.steady.explainable > 0)
        return np.select([np.isnan(self.test.noise), self.drift.too_large, ~reliable], list(NOISE_FLAGS), "ok")

    def describe(self) -> pd.DataFrame:
        """A row for each neuron."""
        lower, upper = self.levelled.paper_ceiling()
        columns = {
            "flag": self.flag,
            "validated": self.validated.any(0),
            "scored": self.flag == "ok",
            "n_images": np.isfinite(self.mean).sum(0),
            "n_test": (self.test.counts > 0).sum(0),
            "repeats": self.test.counts.max(0, initial=0),
            "reliability": mean_of(self.reliability),
            "r_ceiling": self.steady.r_ceiling,
            "noise_flag": self.noise_flag,
            "drift_removed": self.drift.offsets.any((0, 1)) & ~self.drift.too_large,
            "ceiling_lower": lower,
            "ceiling_upper": upper,
        }
        return pd.DataFrame(columns, self.cohort.neurons)

    def unscored(self, fit: xr.Dataset) -> Unscored:
        def predictions(name: str, rows: np.ndarray) -> np.ndarray:
            return fit[name].variable[fit.indexes["stimulus"].get_indexer(rows), self.cohort.neurons].values

        rows = [self.cohort.rows[fold.validation] for fold in self.folds]
        if len(self.folds) == 1:
            first, test = np.split(predictions("prediction", np.r_[rows[0], self.rows]), [len(rows[0])])
            return Unscored(test, [first])
        test, ends = predictions("prediction", self.rows), np.cumsum(list(map(len, rows)))
        return Unscored(test, np.split(predictions("validation_prediction", np.concatenate(rows)), ends[:-1]))

    def weighted_mean(self, fits: Sequence[Unscored], weights: np.ndarray) -> Unscored:
        """`weights` is (fit, fold)."""
        test = np.einsum("ki,kin->in", weights[:, self.fold], [each.test for each in fits])
        by_fold = zip(*(each.validation for each in fits), strict=True)
        return Unscored(test, [np.tensordot(own, each, 1) for own, each in zip(weights.T, by_fold, strict=True)])

    def scored(self, unscored: Unscored) -> Predicted:
        test, validation = unscored
        if len(self.folds) == 1:
            return Predicted(test, test, self.validation[0].r(validation[0])[None])
        # Folds shrink their predictions by different amounts, and the boldest would otherwise decide r alone.
        held_out = [np.r_[each, test[self.fold == number]].astype(float) for number, each in enumerate(validation)]
        spread = np.array([np.sqrt(mean_of((each - mean_of(each)) ** 2)) for each in held_out])
        levelled = np.nan_to_num(ratio(self._about_fold_means(test), spread[self.fold]))
        pairs = zip(self.validation, validation, strict=True)
        return Predicted(test, levelled, np.array([responses.r(each) for responses, each in pairs]))

    def mix(self, first: Predicted, second: Predicted, where: np.ndarray) -> Predicted:
        """The first, but the second `where` the (fold, neuron of the recording) says so."""
        own = where[:, self.cohort.neurons]
        return Predicted(*map(np.where, (own[self.fold], own[self.fold], own), second, first))
