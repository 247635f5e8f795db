"""One layer's readouts for every neuron of a recording, as a dataset to store."""

from typing import Any

import numpy as np
import torch
import xarray as xr

from striate.features.store import Activations
from striate.readouts.adam import solve_adam
from striate.readouts.design import Design
from striate.readouts.factorised import solve_factorised
from striate.readouts.lasso import solve_lasso
from striate.readouts.losses import Targets, loss_code
from striate.readouts.ridge import solve_ridge
from striate.readouts.solution import Solution
from striate.recordings.split import SPLITS
from striate.recordings.trials import choose_family
from striate.study.models import Readout


def split_rows(split: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The training rows, the validation rows, and the held-out ones: validation, then test."""
    train, validation, test = (np.flatnonzero(split == name) for name in SPLITS)
    return train, validation, np.concatenate([validation, test])


def as_fit(recording: xr.Dataset, prediction: np.ndarray, family: str, link: str, **by_neuron: Any) -> xr.Dataset:
    """What every fit has, whatever made it."""
    return xr.Dataset(
        {"prediction": (("stimulus", "neuron"), prediction.astype(np.float32))}
        | {name: ("neuron", values) for name, values in by_neuron.items()},
        {"stimulus": split_rows(recording.split.values)[2], "neuron": recording.neuron.values},
        {"family": family, "link": link},
    )


class StoredLayer:
    """Activations, standardised once for all the recordings and readouts that share a split."""

    def __init__(self, activations: Activations, split: np.ndarray, device: torch.device) -> None:
        self.activations, self.device = activations, device
        self.train, self.validation, held_out = split_rows(split)
        self.design = Design.from_blocks(activations.column_blocks(), len(activations.offset), self.train, held_out)

    def _solve(self, trials: np.ndarray, readout: Readout, loss: int) -> Solution:
        design, device = self.design, self.device
        train, judge = (Targets.from_trials(trials[:, rows]) for rows in (self.train, self.validation))
        if readout.kind == "ridge":
            return solve_ridge(design, train, readout.penalty, judge, device)
        if readout.kind == "factorised":
            return solve_factorised(design, self.activations.shape, train, judge, loss, device)
        if readout.solver == "adam":
            return solve_adam(design, trials[:, self.train], judge, loss, float(readout.penalty), device)
        return solve_lasso(design, train, loss, readout.penalty, judge, device)

    def fit(self, recording: xr.Dataset, readout: Readout) -> xr.Dataset:
        """Weights that apply to the raw activations, and predictions for validation and test stimuli."""
        trials = recording.trials.values
        family = "gaussian" if readout.kind == "ridge" else choose_family(readout.family, trials)
        solution = self._solve(trials, readout, loss_code(family, readout.link))
        coef = solution.coef / self.activations.unit
        scale = self.design.scale[np.searchsorted(self.design.columns, coef.indices)]
        return as_fit(
            recording,
            solution.prediction,
            family,
            readout.link if family == "poisson" else "identity",
            n_weights=np.diff(coef.indptr),
            intercept=solution.intercept - coef @ self.activations.offset,
            penalty=solution.penalty,
            status=solution.status,
        ).assign(
            weight=("nonzero", coef.data),
            standardised_weight=("nonzero", np.float32(solution.coef.data * scale)),
            feature=("nonzero", coef.indices.astype(np.int32)),
        )
