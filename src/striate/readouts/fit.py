"""One layer's readouts for every neuron of a recording, as a dataset to store."""

import numpy as np
import torch
import xarray as xr

from striate.features.store import Activations
from striate.readouts.adam import solve_adam
from striate.readouts.design import Design
from striate.readouts.lasso import solve_lasso
from striate.readouts.losses import Targets, loss_code
from striate.recordings.split import SPLITS
from striate.recordings.trials import choose_family
from striate.study.models import Readout


def fit_layer(
    activations: Activations, recording: xr.Dataset, readout: Readout, device: torch.device
) -> xr.Dataset:
    """Weights that apply to the raw activations, and predictions for validation and test stimuli."""
    train, validation, test = (np.flatnonzero(recording.split.values == name) for name in SPLITS)
    held_out = np.concatenate([validation, test])
    trials = recording.trials.values
    family = choose_family(readout.family, trials)
    loss = loss_code(family, readout.link)

    design = Design.from_blocks(activations.column_blocks(), len(activations.offset), train, held_out)
    judge = Targets.from_trials(trials[:, validation])
    if readout.solver == "adam":
        solution = solve_adam(design, trials[:, train], judge, loss, float(readout.penalty), device)
    else:
        solution = solve_lasso(
            design, Targets.from_trials(trials[:, train]), loss, readout.penalty, judge, device
        )

    coef = solution.coef / activations.unit
    scale = design.scale[np.searchsorted(design.columns, coef.indices)]
    return xr.Dataset(
        {
            "prediction": (("stimulus", "neuron"), solution.prediction.astype(np.float32)),
            "weight": ("nonzero", coef.data),
            "standardised_weight": ("nonzero", solution.coef.data * scale),
            "feature": ("nonzero", coef.indices),
            "n_weights": ("neuron", np.diff(coef.indptr)),
            "intercept": ("neuron", solution.intercept - coef @ activations.offset),
            "penalty": ("neuron", solution.penalty),
            "status": ("neuron", solution.status),
        },
        {"stimulus": held_out, "neuron": recording.neuron.values},
        {"family": family, "link": readout.link if family == "poisson" else "identity"},
    )
