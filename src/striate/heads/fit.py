"""Training a head on a recording, reading it out, storing it, and predicting with it.

Each fold has members of its own, and the split is of images and not of sessions. So an image that any neuron is tested
on reaches none of the members that predict it. Validation images are predicted before any member has seen them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import xarray as xr

from striate.compute import full_precision, seeded_training, single_threaded_pool, weight_names
from striate.fields.low_rank import LowRank
from striate.fields.maps import Maps
from striate.fields.process import Observed
from striate.heads.layout import MEMBERS, WIDTH
from striate.heads.network import Member, Taught, train_member
from striate.progress import progress
from striate.readouts.field import FieldSolution, solve_field
from striate.readouts.fit import SplitRecording
from striate.readouts.losses import GAUSSIAN
from striate.readouts.solution import mean_intercept, merge_statuses, status_after
from striate.recordings.cohorts import Fold, in_neuron_order, neuron_order
from striate.recordings.recording import Cohort
from striate.study.models import Readout


class _Trained(NamedTuple):
    member: Member
    readouts: list[tuple]  # of each cohort


def _outputs(members: Sequence[Member], inputs: torch.Tensor, rows: np.ndarray) -> np.ndarray:
    """(image, feature), as a (y, x, channel) map with the members' channels side by side."""
    with full_precision():
        batches = (inputs[some].to(members[0].mean.device) for some in torch.from_numpy(rows).split(128))
        maps = [torch.cat([each(batch) for each in members], 3).cpu() for batch in batches]
    return torch.cat(maps).flatten(1).numpy()


def _train(
    inputs: torch.Tensor, cohorts: Sequence[Cohort], folds: Sequence[Fold], seed: int, device: torch.device
) -> list[_Trained]:
    """`folds` has each cohort's rows."""
    taught = [
        Taught(cohort.rows[fold.train], Observed.from_trials(cohort.trials[:, fold.train]))
        for cohort, fold in zip(cohorts, folds, strict=True)
    ]
    with seeded_training(seed), single_threaded_pool() as pool:
        members = [Member(inputs.shape[3]).to(device) for _ in range(MEMBERS)]
        readouts = pool.map(lambda n: train_member(members[n], inputs, taught, MEMBERS * seed + n), range(MEMBERS))
        return list(map(_Trained, members, readouts))


def _read_out(
    trained: Sequence[_Trained], inputs: torch.Tensor, number: int, cohort: Cohort, fold: Fold
) -> FieldSolution:
    """Half the field readout of the members' maps, and half the mean of the readouts that they were trained with."""
    features = _outputs([each.member for each in trained], inputs, cohort.rows)
    maps = Maps([features], features.shape, [inputs.shape[1:3]], fold.train)  # type: ignore[list-item]
    field = solve_field(maps, cohort.trials, [fold], GAUSSIAN, refit=False)
    places, channels, intercepts = map(np.array, zip(*(each.readouts[number] for each in trained), strict=True))
    own_channels = np.kron(np.eye(len(trained)), np.ones(WIDTH)) / len(trained)
    is_ok, neurons = field.status == "ok", []
    for n in range(len(field.status)):
        parts = field.coef.of(n)
        if is_ok[n]:
            direct = np.float32(np.tile(channels[:, n], len(trained)) * own_channels)
            parts = np.vstack([parts[0], places[:, n]]) / 2, np.vstack([parts[1], direct])
        neurons.append(parts)
    weights = LowRank.join(neurons)
    intercept = np.where(is_ok, (field.intercept + intercepts.mean(0)) / 2, field.intercept)
    prediction = (weights @ features[fold.held_out].T).T + intercept
    return field._replace(coef=weights, prediction=prediction, intercept=intercept)


def _fit_fold(
    inputs: torch.Tensor, cohorts: Sequence[Cohort], folds: Sequence[Fold], seed: int, device: torch.device, refit: bool
) -> tuple[list[_Trained], list[FieldSolution]]:
    """Its members, and each cohort's readout of them."""
    trained = _train(inputs, cohorts, folds, 2 * seed, device)
    solutions = [_read_out(trained, inputs, n, cohorts[n], fold) for n, fold in enumerate(folds)]
    if refit:
        trained += _train(inputs, cohorts, [fold.for_refit() for fold in folds], 2 * seed + 1, device)
        for n, (fold, first) in enumerate(zip(folds, solutions, strict=True)):
            second = _read_out(trained, inputs, n, cohorts[n], fold.for_refit())
            prediction = np.concatenate([first.prediction[: len(fold.validation)], second.prediction])
            solutions[n] = second._replace(prediction=prediction, status=status_after(first.status, second.status))
    return trained, solutions


def fit_head(inputs: torch.Tensor, device: torch.device, recording: SplitRecording, readout: Readout) -> xr.Dataset:
    """`inputs` are the `frozen_maps` of the recording's images."""
    members, solutions = [], []  # the second is by fold, and then cohort
    for number in progress("folds of the head", range(len(recording.folds[0]))):
        folds = [each[number].rows for each in recording.folds]
        trained, of_cohorts = _fit_fold(inputs, recording.cohorts, folds, number, device, bool(readout.refit))
        members += [each.member for each in trained]
        solutions.append(of_cohorts)
    predictions = [np.concatenate([fold.prediction for fold in cohort]) for cohort in zip(*solutions, strict=True)]
    fit = recording.as_fit(predictions, "gaussian", "identity")
    return fit.assign(_readout_variables(solutions, recording.cohorts) | _member_variables(members))


def _readout_variables(solutions: Sequence[Sequence[FieldSolution]], cohorts: Sequence[Cohort]) -> dict[str, tuple]:
    """`solutions` are by fold, and then cohort. The weights of one fold follow those of the last."""

    def by_fold(name: str) -> np.ndarray:
        return np.array([in_neuron_order(cohorts, [getattr(each, name).T for each in fold]).T for fold in solutions])

    order, (status, shares) = neuron_order(cohorts), merge_statuses(by_fold("status"))
    weights = [LowRank.in_order([each.coef for each in fold], order) for fold in solutions]
    every = LowRank.in_order(weights, np.arange(shares.size)).to_variables()
    return every | {
        "n_parts": (("fold", "neuron"), every["n_parts"][1].reshape(shares.shape)),
        "n_weights": ("neuron", every["n_weights"][1].reshape(shares.shape).sum(0)),
        "fold_share": (("fold", "neuron"), shares),
        "intercept": ("neuron", mean_intercept(by_fold("intercept"), shares)),
        "penalty": ("neuron", np.full(len(status), np.nan)),
        "status": ("neuron", status),
        "field": (("neuron", "place"), np.float32(by_fold("space").mean(0))),
    }


def _member_variables(members: Sequence[Member]) -> dict[str, tuple]:
    stacked = {name: np.stack([each.state_dict()[name].cpu() for each in members]) for name in weight_names(members[0])}
    return {
        f"head.{name}": (["member", *(f"{name}.axis{n}" for n in range(values.ndim - 1))], values)
        for name, values in stacked.items()
    }


def predict(fit: xr.Dataset, inputs: torch.Tensor, device: torch.device) -> np.ndarray:
    """(image, neuron): the mean over folds."""
    members = []
    for number in range(fit.sizes["member"]):
        members.append(member := Member(inputs.shape[3]).to(device).eval())
        weights = {name: torch.tensor(fit[f"head.{name}"].values[number]) for name in weight_names(member)}
        member.load_state_dict(member.state_dict() | weights)
    every, (folds, neurons) = LowRank.from_fit(fit), fit.fold_share.shape
    each, prediction = len(members) // folds, np.tile(fit.intercept.values, (len(inputs), 1))
    for fold, share in enumerate(fit.fold_share.values):
        readout = LowRank.in_order([every], fold * neurons + np.arange(neurons))
        features = _outputs(members[fold * each : (fold + 1) * each], inputs, np.arange(len(inputs)))
        prediction += share * (readout @ features.T).T
    return prediction
