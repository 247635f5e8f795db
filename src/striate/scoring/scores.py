"""The per-neuron tables: what is known of each neuron, and each fit's scores."""

import numpy as np
import pandas as pd
import xarray as xr

from striate.recordings.trials import FEWEST_REPEATED
from striate.scoring.metrics import Responses, varies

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


class Scorer:
    def __init__(self, recording: xr.Dataset) -> None:
        self.recording = recording
        self.rows = {
            name: np.flatnonzero(recording.split == name) for name in ("train", "validation", "test")
        }
        trials = recording.trials.values
        self.train, self.validation, self.test = (Responses(trials[:, rows]) for rows in self.rows.values())

    def neurons(self) -> pd.DataFrame:
        """`scored` marks the neurons that enter every mean and test; it depends on no model."""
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
            scored=flag == "ok",
            n_test=(self.test.counts > 0).sum(0),
            repeats=self.test.counts.max(0),
            r_ceiling=self.test.r_ceiling,
            ceiling_lower=lower,
            ceiling_upper=upper,
        )
        if "true_rate" in self.recording:
            table["r_true_rate"] = self.test.r(self.recording.true_rate.values[self.rows["test"]])
        return table

    def scores(self, fit: xr.Dataset) -> pd.DataFrame:
        """A constant prediction has no correlation, so its r is left empty."""
        prediction = fit.prediction.load()
        validation, test = (
            prediction.sel(stimulus=self.rows[name]).values for name in ("validation", "test")
        )
        r = self.test.r(test)
        return pd.DataFrame(
            {
                "neuron": fit.neuron.values,
                "penalty": fit.penalty.values,
                "r": r,
                "r_validation": self.validation.r(validation),
                "feve": self.test.feve(test),
                "ccnorm": r / self.test.r_ceiling,
                "r_single_trial": self.test.r_single_trial(test),
                "n_weights": fit.n_weights.values,
                "status": fit.status.values,
                "family": fit.family,
            }
        )
