"""The per-neuron tables: what is known of each neuron, and each fit's scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from striate.errors import StriateError, listing, plural
from striate.recordings.cohorts import cohorts_of, folds_of, in_neuron_order
from striate.recordings.names import natural_order
from striate.recordings.trials import FEWEST_REPEATED
from striate.registry import SCORES
from striate.scoring.bootstrap import (
    FEWEST_SESSIONS,
    FEWEST_SESSIONS_OF_A_GROUP,
    Estimate,
    ImageResamples,
    NeuronResamples,
)
from striate.scoring.definitions import Prediction, Ratio
from striate.scoring.held_out import FLAGS, NOISE_FLAGS, HeldOut, Predicted
from striate.scoring.metrics import mean_of, ratio
from striate.scoring.populations import Population
from striate.study.schema import Statistics

MOST_TYPES, FEWEST_OF_A_TYPE = 12, 20
WHY_NO_FEVE = (
    f"FEVE, CCnorm and the noise ceiling are empty: they need at least {FEWEST_REPEATED} test images that were "
    "shown more than once, with some variance beyond the noise."
)


class Scorer:
    def __init__(self, recording: xr.Dataset, settings: Statistics | None = None) -> None:
        self.recording, self.settings = recording, settings or Statistics()
        self.n_folds, self._cohorts = len(folds_of(recording)), cohorts_of(recording)
        groups = np.where(recording.split.values == "test", recording.group.values, -1)
        self.images = ImageResamples.draw(groups, self.settings.resamples, folded=self.n_folds > 1)
        self.cohorts = [HeldOut(recording, cohort, self.images) for cohort in self._cohorts]

    def joined(self, values: Iterable[np.ndarray]) -> np.ndarray:
        """One array from each cohort's, whose last axis is its neurons."""
        return in_neuron_order(self._cohorts, list(values))

    @cached_property
    def scored(self) -> np.ndarray:
        """The neurons that enter every mean and test."""
        return self.joined(cohort.flag == "ok" for cohort in self.cohorts)

    @cached_property
    def validated(self) -> np.ndarray:
        """(fold, neuron): those that have a say in the fold's choices."""
        return self.joined(cohort.validated for cohort in self.cohorts)

    def refuse_if_none_scored(self) -> None:
        if not self.scored.any():
            reasons = ", or ".join(FLAGS[flag] for flag in self.neurons.flag.unique())
            raise StriateError(f"No neuron can be scored, for {reasons}.")

    @cached_property
    def _explainable(self) -> np.ndarray:
        return self.joined(cohort.steady_resampled.explainable for cohort in self.cohorts)

    def _population(self, members: np.ndarray, fewest_sessions: int) -> Population:
        scored = np.flatnonzero(members & self.scored)
        sessions = self.recording.session.values[scored] if "session" in self.recording.coords else None
        names, count = self.recording.neuron.values[scored], self.settings.resamples
        seen = [cohort.rows for cohort in self.cohorts if np.isin(cohort.cohort.neurons, scored).any()]
        images_df = self.images.of(np.concatenate([np.empty(0, int), *seen])).df
        explainable = self._explainable[:, scored]
        least = Estimate(np.nansum(explainable, 1), images_df).interval()[0]
        repeated = members & self.joined(np.isfinite(cohort.test.noise) for cohort in self.cohorts)
        return Population(
            members,
            scored,
            self.joined(cohort.kept.mean(0) for cohort in self.cohorts)[scored],
            NeuronResamples(names, sessions, count, fewest_sessions=fewest_sessions),
            images_df,
            float(np.median(self.joined(np.isfinite(cohort.mean).sum(0) for cohort in self.cohorts)[scored])),
            float(mean_of(self.joined(cohort.steady.signal_share for cohort in self.cohorts)[scored])),
            bool(np.isfinite(explainable[0]).any() and least > 0),
            self._population(repeated, fewest_sessions) if 0 < repeated[scored].sum() < len(scored) else None,
        )

    @cached_property
    def population(self) -> Population:
        return self._population(np.ones_like(self.scored), FEWEST_SESSIONS)

    def groups(self, label: str) -> dict[str, Population]:
        """For each value of the label. A neuron with a blank one is in no group."""
        values = self.recording[label].values.astype(str)
        names = sorted(set(values[self.scored].tolist()) - {"", "nan"}, key=lambda name: (natural_order(name), name))
        return {name: self._population(values == name, FEWEST_SESSIONS_OF_A_GROUP) for name in names}

    @cached_property
    def neurons(self) -> pd.DataFrame:
        labels = {name: v.values for name, v in self.recording.coords.items() if v.dims == ("neuron",)}
        described = pd.concat(cohort.describe() for cohort in self.cohorts).sort_index()
        table = pd.DataFrame({"neuron": labels.pop("neuron"), **labels}).assign(**described)
        if "true_rate" in self.recording:
            (cohort,) = self.cohorts
            table["r_true_rate"] = cohort.test.r(self.recording.true_rate.values[cohort.rows])
        return table

    def read(self, fit: xr.Dataset) -> list[Predicted]:
        return [cohort.scored(cohort.unscored(fit)) for cohort in self.cohorts]

    def parts(self, predicted: Sequence[Predicted]) -> dict[str, Ratio]:
        """Each score's numerator and denominator, as (resample, neuron)."""
        predictions = [
            Prediction(each.values, each.levelled, cohort.resampled, cohort.steady_resampled)
            for cohort, each in zip(self.cohorts, predicted, strict=True)
        ]
        parts = {}
        for name, score in SCORES.items():
            tops, bottoms = zip(*map(score.load(), predictions), strict=True)
            parts[name] = self.joined(tops), self.joined(bottoms)
        return parts

    def validation_r(self, predicted: Sequence[Predicted]) -> np.ndarray:
        """(fold, neuron). It is 0 for a constant prediction, and NaN for a neuron that has no say in that fold."""
        return np.where(self.validated, np.nan_to_num(self.joined(each.r_validation for each in predicted)), np.nan)

    def by_neuron(self, parts: Mapping[str, Ratio]) -> dict[str, np.ndarray]:
        """Each score with its interval. A constant prediction has no correlation, so its r is left empty."""
        df = self.joined(np.full(cohort.kept.shape[1], cohort.images.df) for cohort in self.cohorts)
        has_ceiling = self.joined(cohort.noise_flag == "ok" for cohort in self.cohorts)
        columns: dict[str, np.ndarray] = {}
        for name, part in parts.items():
            values = np.where(has_ceiling | (SCORES[name].when != "reliable"), ratio(*part), np.nan)
            columns |= Estimate(values, df).columns(name)
        return columns | {"p_chance": self._p_chance(columns["r"])}

    def table(self, fit: xr.Dataset, predicted: Sequence[Predicted], parts: Mapping[str, Ratio]) -> pd.DataFrame:
        """A row for each neuron."""
        columns = {"neuron": fit.neuron.values, "penalty": fit.penalty.values} | self.by_neuron(parts)
        has_r = np.isfinite(self.joined(each.r_validation for each in predicted)).any(0)
        pairs = zip(self.cohorts, predicted, strict=True)
        columns |= {
            "r_validation": np.where(has_r, mean_of(self.validation_r(predicted)), np.nan),
            "r_single_trial": self.joined(cohort.levelled.r_single_trial(each.levelled) for cohort, each in pairs),
        }
        return pd.DataFrame(
            columns | {"n_weights": fit.n_weights.values, "family": fit.family, "status": fit.status.values}
        )

    @cached_property
    def _independent_images(self) -> np.ndarray:
        return self.joined(cohort.images.groups_among(cohort.test.counts > 0) for cohort in self.cohorts)

    def _p_chance(self, r: np.ndarray) -> np.ndarray:
        """One-sided, by Student's t."""
        df = np.maximum(self._independent_images - self.n_folds - 1, 1)
        return special.stdtr(df, -r * np.sqrt(df / self.images.inflation / np.maximum(1 - r**2, 1e-12)))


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


def by_image_type(recording: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """The recording with the test images of each type alone; the commonest types only."""
    if "image_type" not in recording.coords:
        return
    types, is_test = recording.image_type.values, recording.split.values == "test"
    sizes = pd.Series(types[is_test]).value_counts()
    for name in sorted(sizes[sizes >= FEWEST_OF_A_TYPE].index[:MOST_TYPES] if len(sizes) > 1 else []):
        split = recording.split.where(~is_test | (types == name), "")
        yield str(name) or "unlabelled", recording.assign_coords(split=split)
