"""The field readout: each neuron's weights are a mixture of the posterior means under its most likely fields."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from striate.compute import single_threaded_pool
from striate.fields.lattice import Field
from striate.fields.low_rank import LowRank, compress
from striate.fields.maps import Maps
from striate.fields.process import Observed
from striate.fields.search import find_fields
from striate.readouts.field_fold import FoldFit
from striate.readouts.losses import rate
from striate.readouts.solution import mean_intercept, merge_statuses, typical_penalty
from striate.recordings.cohorts import Fold

NEURONS_AT_ONCE = 1000
MOST_FOR_A_KERNEL = 2000  # images; with more, the features are cheaper to apply than their kernel is to make


class FieldSolution(NamedTuple):
    """As a `Solution`, with each neuron's receptive field."""

    coef: LowRank
    prediction: np.ndarray
    intercept: np.ndarray
    penalty: np.ndarray
    status: np.ndarray
    space: np.ndarray  # (neuron, place): the length of its standardised weights there


def solve_field(maps: Maps, trials: np.ndarray, folds: Sequence[Fold], loss: int, refit: bool) -> FieldSolution:
    """With folds, the weights are the mean of theirs, and each one's predictions follow the last's."""
    solutions = []
    with single_threaded_pool() as pool:
        for start in range(0, trials.shape[2], NEURONS_AT_ONCE):
            some = trials[..., start : start + NEURONS_AT_ONCE]
            mixtures = find_fields(maps, Observed.from_trials(some), [rows.train for rows in folds], pool.map)
            fits = [FoldFit(rows, some, mixture, loss, refit) for rows, mixture in zip(folds, mixtures, strict=True)]
            weights = _solve_fields(maps, fits, pool.map)
            solutions.append(_as_stored(maps, fits, _compressed(maps, weights, pool.map)))
    coef, predictions, *by_neuron = zip(*solutions, strict=True)
    every = LowRank.in_order(coef, np.arange(trials.shape[2]))
    return FieldSolution(every, np.hstack(predictions), *map(np.concatenate, by_neuron))


def _solve_fields(maps: Maps, folds: Sequence[FoldFit], map_: Callable) -> list[dict[Field, np.ndarray]]:
    """Fill in the folds' linear predictions. Returns each neuron's weights for the pooled features of its fields."""
    # With one fold, test images are predicted later, by the weights as they are stored.
    images = np.arange(len(maps.values)) if len(folds) > 1 else np.sort(folds[0].rows.for_refit().train)
    fields = sorted({field for fold in folds for field in fold.mixture.shares if len(fold.neurons_of(field))})
    _, shares = merge_statuses(np.array([fold.status for fold in folds]))

    def solve(field: Field) -> list[tuple]:
        pooled, solved = maps.pooled(field, images), []
        kernel = pooled @ pooled.T if len(images) <= min(MOST_FOR_A_KERNEL, 2 * pooled.shape[1]) else None
        for fold, share in zip(folds, shares, strict=True):
            if len(neurons := fold.neurons_of(field)):
                rows = np.searchsorted(images, fold.learnt)
                dual, converged = fold.solve(field, _kernel_times(pooled, kernel, rows))
                spread = np.zeros((len(dual), len(images), len(neurons)), np.float32)
                spread[:, rows] = dual
                linear = pooled @ (pooled.T @ spread) if kernel is None else kernel @ spread
                stored = pooled.T @ spread[-1] * (fold.gain * share)[neurons].astype(np.float32)
                solved.append((fold, neurons, linear, stored, converged))
        return solved

    weights: list[dict[Field, np.ndarray]] = [{} for _ in folds[0].status]
    for field, solved in zip(fields, map_(solve, fields), strict=True):
        for fold, neurons, linear, stored, converged in solved:
            fold.linear[:, images[:, None], neurons] += linear
            fold.status[neurons[~converged]] = "not_converged"
            for neuron, values in zip(neurons, stored.T, strict=True):
                weights[neuron][field] = weights[neuron].get(field, 0) + values
    return weights


def _kernel_times(pooled: np.ndarray, kernel: np.ndarray | None, rows: np.ndarray) -> Callable:
    if kernel is not None:
        return kernel[rows][:, rows].dot
    own = pooled[rows]
    return lambda values: own @ (own.T @ values)


def _compressed(maps: Maps, weights: Sequence[dict[Field, np.ndarray]], map_: Callable) -> LowRank:
    """As weights for `maps.values`."""
    bases, width = {field: maps.basis(field) for field in set().union(*weights)}, maps.values.shape[2]

    def of_neuron(own: dict[Field, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        whole = np.zeros((maps.n_places, width), np.float32)
        for field, values in own.items():
            whole += bases[field] @ values.reshape(-1, width)
        return compress(whole)

    return LowRank.join(list(map_(of_neuron, weights)))


def _as_stored(maps: Maps, folds: Sequence[FoldFit], standardised: LowRank) -> FieldSolution:
    status, shares = merge_statuses(np.array([fold.status for fold in folds]))
    intercept = mean_intercept([fold.intercept() for fold in folds], shares)
    prediction = np.concatenate([fold.prediction() for fold in folds])
    if len(folds) == 1 and len(test := folds[0].rows.test):
        drives = (standardised @ maps.values.reshape(len(maps.values), -1).T).T[test]
        prediction[-len(test) :] = rate(drives + intercept, folds[0].loss)
    channels = maps.raw_channels(standardised.channels).astype(np.float32)
    raw = LowRank(standardised.n_parts, standardised.places / maps.place_scale, channels)
    return FieldSolution(
        raw,
        prediction,
        intercept - raw @ maps.mean,
        typical_penalty(np.array([fold.penalty() for fold in folds])),
        np.where((status == "ok") & (raw.n_parts == 0), "empty", status),
        np.array([np.linalg.norm(standardised.of(neuron)[0], axis=0) for neuron in range(len(status))]),
    )
