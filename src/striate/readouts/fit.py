"""One layer's readouts for every neuron of a recording, as a dataset to store."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
import xarray as xr

from striate.features.store import Activations
from striate.readouts.design import Design
from striate.readouts.kind import Problem, readout_kind
from striate.readouts.losses import Targets, loss_code
from striate.recordings.split import SPLITS
from striate.recordings.trials import choose_family
from striate.study.models import Readout


class SplitRecording:
    """A recording as every fit uses it, prepared once for all the layers of a job."""

    def __init__(self, recording: xr.Dataset) -> None:
        self.neurons, self.trials = recording.neuron.values, recording.trials.values
        self.train, self.validation, test = (np.flatnonzero(recording.split.values == name) for name in SPLITS)
        self.held_out = np.concatenate([self.validation, test])
        self.targets = Targets.from_trials(self.trials[:, self.train])
        self.validation_targets = Targets.from_trials(self.trials[:, self.validation])
        self.family = cache(partial(choose_family, trials=self.trials))

    def as_fit(self, prediction: np.ndarray, family: str, link: str, **by_neuron: Any) -> xr.Dataset:
        """What every fit has, whatever made it. `prediction` is (held-out stimulus, neuron)."""
        return xr.Dataset(
            {"prediction": (("stimulus", "neuron"), prediction.astype(np.float32))}
            | {name: ("neuron", values) for name, values in by_neuron.items()},
            {"stimulus": self.held_out, "neuron": self.neurons},
            {"family": family, "link": link},
        )


class StoredLayer:
    """Activations, standardised once for all the recordings and readouts that share a split."""

    def __init__(self, activations: Activations, split: SplitRecording, device: torch.device) -> None:
        self.activations, self.device = activations, device
        blocks = activations.column_blocks()
        self.design = Design.from_blocks(blocks, len(activations.offset), split.train, split.held_out)

    def fit(self, recording: SplitRecording, readout: Readout) -> xr.Dataset:
        """Weights that apply to the raw activations, and predictions for validation and test stimuli."""
        kind, targets = readout_kind(readout), (recording.targets, recording.validation_targets)
        family, trials = recording.family(kind.family), recording.trials[:, recording.train]
        loss = loss_code(family, readout.link)
        solution = kind.solve(
            Problem(self.design, self.activations.shape, *targets, trials, loss, readout.penalty, self.device)
        )
        coef = solution.coef / self.activations.unit
        scale = self.design.scale[np.searchsorted(self.design.columns, coef.indices)]
        return recording.as_fit(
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
