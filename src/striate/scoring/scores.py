"""The per-neuron tables: what is known of each neuron, and each fit's scores."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from striate.errors import StriateError, listing, plural
from striate.recordings.split import SPLITS
from striate.recordings.trials import FEWEST_REPEATED
from striate.registry import SCORES
from striate.scoring.bootstrap import ALPHA, Estimate, ImageResamples, NeuronResamples
from striate.scoring.definitions import Prediction
from striate.scoring.metrics import Responses, ratio, varies
from striate.scoring.noise import Drift, find_drift, signal_p
from striate.study.schema import Statistics

MOST_SUBGROUPS, FEWEST_OF_A_TYPE = 12, 20
MOST_FEVE = 1.25  # no model explains more than all; beyond this, the noise is wrongly or too poorly known

FLAGS = {
    "unmeasured": "having no trials on training images",
    "silent": "a response that never varies on training images",
    "no_validation_signal": "too few or unvarying responses to validation images",
    "no_test_signal": "too few or unvarying responses to test images",
}
WHY_NO_FEVE = (
    f"FEVE, CCnorm and the noise ceiling are empty: they need at least {FEWEST_REPEATED} test images that were "
    "shown more than once, with some variance beyond the noise."
)
# Why a neuron has no FEVE or CCnorm of its own.
NOISE_FLAGS = {
    "no_repeats": f"having under {FEWEST_REPEATED} test images that were shown more than once",
    "drifting": "a gain that changes so much from repeat to repeat that their noise cannot be measured",
    "unreliable": "repeats that agree no better than chance allows",
}


class Scorer:
    def __init__(self, recording: xr.Dataset, settings: Statistics | None = None) -> None:
        self.recording, self.settings = recording, settings or Statistics()
        self.rows = {name: np.flatnonzero(recording.split == name) for name in SPLITS}
        trials = recording.trials.values
        self.train, self.validation, self.test = (Responses(trials[:, rows]) for rows in self.rows.values())

    @cached_property
    def drift(self) -> Drift:
        return find_drift(self.recording.trials.values)

    @cached_property
    def steady(self) -> Responses:
        """The test trials as the noise-corrected scores see them."""
        return Responses(self.drift.removed_from(self.test.trials)) if any(map(np.any, self.drift)) else self.test

    @cached_property
    def noise_flag(self) -> np.ndarray:
        """A ratio to a ceiling that may be zero can take any value. It depends on no model."""
        overall, on_test = (signal_p(trials, self.drift) for trials in (self.recording.trials.values, self.test.trials))
        reliable = (overall < ALPHA) & (on_test < ALPHA) & (self.steady.explainable > 0)
        return np.select([np.isnan(self.test.noise), self.drift.too_large, ~reliable], list(NOISE_FLAGS), "ok")

    @cached_property
    def scored(self) -> np.ndarray:
        """The neurons that enter every mean and test. It depends on no model."""
        return varies(self.train.mean) & varies(self.validation.mean) & varies(self.test.mean)

    def refuse_if_none_scored(self) -> None:
        if not self.scored.any():
            reasons = ", or ".join(FLAGS[flag] for flag in self.neurons.flag.unique())
            raise StriateError(f"No neuron can be scored, for {reasons}.")

    @cached_property
    def images(self) -> ImageResamples:
        return ImageResamples(self.recording.group.values[self.rows["test"]], self.settings.resamples)

    @cached_property
    def population(self) -> NeuronResamples:
        scored = self.recording.neuron[self.scored]
        sessions = scored.session.values if "session" in scored.coords else None
        return NeuronResamples(scored.values, sessions, self.settings.resamples)

    @cached_property
    def resampled(self) -> Responses:
        return Responses(self.test.trials, self.images.total)

    @cached_property
    def steady_resampled(self) -> Responses:
        return self.resampled if self.steady is self.test else Responses(self.steady.trials, self.images.total)

    @cached_property
    def population_is_reliable(self) -> bool:
        """Whether the neurons together have explainable variance, of which a share can then be taken."""
        shares = self.steady_resampled.explainable[:, self.scored]
        total = Estimate(np.nansum(shares, 1), self.images.df)
        return bool(np.isfinite(shares[0]).any() and total.interval()[0] > 0)

    @property
    def df(self) -> int:
        """For population scores. With one neuron, only the images vary."""
        return min(self.images.df, self.population.df or self.images.df)

    @cached_property
    def neurons(self) -> pd.DataFrame:
        labels = {name: v.values for name, v in self.recording.coords.items() if v.dims == ("neuron",)}
        fitted = varies(self.train.mean)
        flag = np.select(
            [~self.train.counts.any(0), ~fitted, ~varies(self.validation.mean), ~varies(self.test.mean)],
            list(FLAGS),
            "ok",
        )
        lower, upper = self.test.paper_ceiling()
        table = pd.DataFrame({"neuron": labels.pop("neuron"), **labels}).assign(
            flag=flag,
            validated=fitted & varies(self.validation.mean),
            scored=self.scored,
            n_test=(self.test.counts > 0).sum(0),
            repeats=self.test.counts.max(0),
            r_ceiling=self.steady.r_ceiling,
            noise_flag=self.noise_flag,
            drift_removed=self.drift.offsets.any((0, 1)) & ~self.drift.too_large,
            ceiling_lower=lower,
            ceiling_upper=upper,
        )
        if "true_rate" in self.recording:
            table["r_true_rate"] = self.test.r(self.recording.true_rate.values[self.rows["test"]])
        return table

    def scores(self, fit: xr.Dataset) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
        """Each neuron's scores, and the population's under each resample.

        A constant prediction has no correlation: its r is left empty, and counts as 0 in the population's.
        """
        fit = fit[["prediction", "penalty", "n_weights", "status"]].load().sel(neuron=self.recording.neuron.values)
        validation, test = (fit.prediction.sel(stimulus=self.rows[name]).values for name in ("validation", "test"))
        prediction = Prediction(test, self.resampled, self.steady_resampled)
        parts = {name: score.load()(prediction) for name, score in SCORES.items()}
        corrected = [name for name, score in SCORES.items() if score.when == "reliable"]
        columns = {"neuron": fit.neuron.values, "penalty": fit.penalty.values}
        for name, (top, bottom) in parts.items():
            values = np.where((self.noise_flag == "ok") | (name not in corrected), ratio(top, bottom), np.nan)
            columns |= Estimate(values, self.images.df).columns(name)
        table = pd.DataFrame(columns).assign(
            r_validation=self.validation.r(validation),
            r_single_trial=self.test.r_single_trial(test),
            n_weights=fit.n_weights.values,
            family=fit.family,
            status=fit.status.values,
        )
        population = {
            name: self.population.pooled(np.nan_to_num(top[:, self.scored]), bottom[:, self.scored])
            for name, (top, bottom) in parts.items()
        }
        feve = Estimate(population["feve"], self.df)
        if not self.population_is_reliable or feve.value > MOST_FEVE or feve.interval()[0] > 1.05:
            population |= {name: np.full_like(population["r"], np.nan) for name in corrected}
        return table, population


def noise_notes(neurons: pd.DataFrame) -> list[str]:
    """What was done about the noise of these neurons, from their rows of `Scorer.neurons`."""
    scored = neurons[neurons.scored]
    if (scored.noise_flag == "no_repeats").all():
        return [WHY_NO_FEVE]
    notes = [
        f"FEVE and CCnorm are withheld for {plural(len(group), 'neuron')} ({listing(group.neuron)}), for "
        f"{NOISE_FLAGS[str(flag)]}."
        for flag, group in scored[scored.noise_flag != "ok"].groupby("noise_flag")
    ]
    if len(drifting := scored.neuron[scored.drift_removed]):
        notes.append(
            f"Responses drift from repeat to repeat in {plural(len(drifting), 'neuron')} ({listing(drifting)}). Each "
            "repeat's mean shift is removed before their noise is measured; r is not changed."
        )
    return notes


def subgroups(recording: xr.Dataset) -> Iterator[tuple[str, str, xr.Dataset]]:
    """The recording of each subject, and with the test images of each type alone; the largest groups only."""
    recording = recording[["trials"]].load()
    is_test = recording.split.values == "test"
    for label, counted, fewest in (("subject", slice(None), 1), ("image_type", is_test, FEWEST_OF_A_TYPE)):
        if label not in recording.coords:
            continue
        values = recording[label].values
        sizes = pd.Series(values[counted]).value_counts()
        groups = sizes[sizes >= fewest].index[:MOST_SUBGROUPS] if len(sizes) > 1 else []
        for group in sorted(groups):
            if label == "subject":
                part = recording.isel(neuron=values == group)
            else:
                part = recording.assign_coords(split=recording.split.where(~is_test | (values == group), ""))
            yield label, str(group) or "unlabelled", part
