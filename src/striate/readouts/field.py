"""The field readout: each neuron's weights are a mixture of the posterior means under its most likely fields."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from striate.compute import single_threaded_pool
from striate.fields.lattice import Field
from striate.fields.low_rank import LowRank, compress
from striate.fields.maps import Maps
from striate.fields.process import Observed, posterior
from striate.fields.search import Mixture, find_fields
from striate.readouts.losses import GAUSSIAN, POISSON_ELU, Targets, drive_for, evaluate, rate
from striate.readouts.solution import NeuronFit, merge_statuses, typical_penalty
from striate.recordings.cohorts import Fold

NEURONS_AT_ONCE = 1000
MOST_FOR_A_KERNEL = 2000  # images; with more, the features are cheaper to apply than their kernel is to make
_GAINS = 0.25, 4.0  # the least and most by which the link may stretch the linear prediction


class _Neuron(NamedTuple):
    parts: tuple[np.ndarray, np.ndarray]  # as `LowRank.of`
    intercept: float
    penalty: float
    status: str
    prediction: np.ndarray
    space: np.ndarray


@dataclass(frozen=True)
class FieldSolution:
    """As a `Solution`, with each neuron's receptive field."""

    coef: LowRank
    intercept: np.ndarray
    penalty: np.ndarray
    status: np.ndarray
    prediction: np.ndarray
    space: np.ndarray  # (neuron, place): the length of its standardised weights there


class _FoldFit:
    """One fold, for the neurons that have something to learn in it."""

    def __init__(self, rows: Fold, trials: np.ndarray, loss: int, refit: bool) -> None:
        self.rows, self.loss, self.observed = rows, loss, Observed.from_trials(trials)
        constants = NeuronFit.constants(Targets.from_trials(trials[:, rows.train]), loss)
        self.status = np.array([each.status for each in constants], "U13")
        self.intercept, self.usable = np.array([each.intercept for each in constants]), self.status == "ok"
        self.learnt = rows.for_refit().train if refit else rows.train
        # What the training images alone give is for validation; the last is for testing and is stored.
        self.lessons = [self.observed.of(self.learnt)]
        if len(self.learnt) > len(rows.train):
            is_training = np.arange(len(self.learnt))[:, None] < len(rows.train)
            self.lessons.insert(0, self.lessons[0]._replace(precision=self.lessons[0].precision * is_training))
        self.linear = np.zeros((len(self.lessons), *self.observed.response.shape))

    def choose(self, mixture: Mixture) -> None:
        self.mixture, self.gain = mixture, np.ones(len(self.status))
        self.at_mean = np.array([self.lessons[0].mean_of(self.lessons[0].response)] * 2)  # the response, and the drive
        seen = self.observed.of(mixture.images)
        for n in np.flatnonzero(self.usable) if self.loss != GAUSSIAN else ():
            own = seen.response[:, n].copy(), seen.precision[:, n].copy()
            self.gain[n], self.at_mean[1, n] = _link(mixture.left_out[:, n], *own, self.at_mean[0, n], self.loss)

    def neurons_of(self, field: Field) -> np.ndarray:
        return np.flatnonzero(self.usable * self.mixture.shares.get(field, 0))

    def solve(self, field: Field, kernel_times: Callable) -> tuple[np.ndarray, np.ndarray]:
        """The field's share of each image's weight, as (lesson, learnt image, neuron), and who converged."""
        neurons, count = self.neurons_of(field), len(self.lessons)
        observed = Observed(
            *map(np.hstack, zip(*(each.of(slice(None), neurons) for each in self.lessons), strict=True))
        )
        dual, converged = posterior(kernel_times, observed, np.tile(self.mixture.penalties[field][neurons], count))
        shared = np.float32(dual * np.tile(self.mixture.shares[field][neurons], count))
        return np.array(np.hsplit(shared, count)), converged.reshape(count, -1).all(0)

    def finish(self) -> None:
        """Once every field has added to `linear`."""
        drives = []
        for lesson, linear in zip(self.lessons, self.linear, strict=True):
            offset = lesson.mean_of(lesson.response - linear[self.learnt]) - self.at_mean[0]
            self.intercept = np.where(self.usable, self.at_mean[1] + self.gain * offset, self.intercept)
            drives.append(self.intercept + self.gain * linear)
        self.prediction = rate(np.r_[drives[0][self.rows.validation], drives[-1][self.rows.test]], self.loss)
        shares, penalties = (np.array(list(each.values())) for each in (self.mixture.shares, self.mixture.penalties))
        self.penalty = np.where(self.usable, penalties[shares.argmax(0), range(len(self.status))], np.nan)


def _link(left_out: np.ndarray, response: np.ndarray, precision: np.ndarray, mean: float, loss: int) -> np.ndarray:
    """The gain and offset that turn a linear prediction into a drive: the best for images that it had not seen."""
    slope, offset = 1 / (min(mean, 1) if loss == POISSON_ELU else mean), drive_for(mean, loss)
    spread = slope * left_out[precision > 0].std() if precision.any() else 0
    if not spread:
        return np.array([slope, offset])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        drive = values[0] * slope * left_out + offset + values[1] * spread
        value, slopes, _ = evaluate(drive, response, precision, loss)
        return value, np.array([slope * slopes @ left_out, spread * slopes.sum()])

    stretch, shift = minimize(objective, [1, 0], jac=True, method="L-BFGS-B", bounds=[_GAINS, (None, None)]).x
    return np.array([stretch * slope, offset + shift * spread])


def solve_field(maps: Maps, trials: np.ndarray, folds: Sequence[Fold], loss: int, refit: bool) -> FieldSolution:
    """With folds, the weights are the mean of theirs, and each one's predictions follow the last's."""
    neurons: list[_Neuron] = []
    with single_threaded_pool() as pool:
        for start in range(0, trials.shape[2], NEURONS_AT_ONCE):
            some = trials[..., start : start + NEURONS_AT_ONCE]
            neurons += _solve_some(maps, [_FoldFit(rows, some, loss, refit) for rows in folds], pool.map)
    parts, intercept, penalty, status, prediction, space = zip(*neurons, strict=True)
    return FieldSolution(
        LowRank.join(parts), *map(np.array, (intercept, penalty, status)), np.array(prediction).T, np.array(space)
    )


def _solve_some(maps: Maps, folds: Sequence[_FoldFit], map_: Callable) -> list[_Neuron]:
    mixtures = find_fields(maps, folds[0].observed, [fold.rows.train for fold in folds], map_)
    for fold, mixture in zip(folds, mixtures, strict=True):
        fold.choose(mixture)
    # With one fold, test images are predicted at the end, by the weights as they are stored.
    images = np.unique(np.concatenate([fold.rows.for_refit().train for fold in folds]))
    images = np.arange(len(maps.values)) if len(folds) > 1 else images
    fields = sorted({field for fold in folds for field in fold.mixture.shares if len(fold.neurons_of(field))})
    shares = merge_statuses(np.array([fold.status for fold in folds]))[1]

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
                stored = pooled.T @ spread[-1] * np.float32(fold.gain * share)[neurons]
                solved.append((fold, neurons, linear, stored, converged))
        return solved

    weights: list[dict[Field, np.ndarray]] = [defaultdict(float) for _ in folds[0].status]  # type: ignore[arg-type]
    for field, solved in zip(fields, map_(solve, fields), strict=True):
        for fold, neurons, linear, stored, converged in solved:
            fold.linear[:, images[:, None], neurons] += linear
            fold.status[neurons[~converged]] = "not_converged"
            for neuron, values in zip(neurons, stored.T, strict=True):
                weights[neuron][field] += values
    for fold in folds:
        fold.finish()
    return _as_stored(maps, folds, weights, shares, map_)


def _kernel_times(pooled: np.ndarray, kernel: np.ndarray | None, rows: np.ndarray) -> Callable:
    if kernel is not None:
        return kernel[rows][:, rows].dot
    own = pooled[rows]
    return lambda values: own @ (own.T @ values)


def _as_stored(
    maps: Maps, folds: Sequence[_FoldFit], weights: Sequence[dict], shares: np.ndarray, map_: Callable
) -> list[_Neuron]:
    """`weights` are each neuron's, by field."""
    bases, width = {field: maps.basis(field) for field in set().union(*weights)}, maps.values.shape[2]

    def compressed(own: dict[Field, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        whole = np.zeros((maps.n_places, width), np.float32)
        for field, values in own.items():
            whole += bases[field] @ values.reshape(-1, width)
        return compress(whole)

    standardised = LowRank.join(list(map_(compressed, weights)))
    places, channels = standardised.places / maps.place_scale, maps.raw_channels(standardised.channels)
    raw = LowRank(standardised.n_parts, places, np.float32(channels))
    intercept = (shares * np.where(shares > 0, [fold.intercept for fold in folds], 0)).sum(0)
    prediction = np.concatenate([fold.prediction for fold in folds])
    if len(folds) == 1 and len(test := folds[0].rows.test):  # so that the stored weights give exactly the scored ones
        drives = (standardised @ maps.values.reshape(len(maps.values), -1).T)[:, test]
        prediction[-len(test) :] = rate(drives.T + intercept, folds[0].loss)
    status, penalty = merge_statuses(np.array([fold.status for fold in folds]))[0], [fold.penalty for fold in folds]
    status[(status == "ok") & (raw.n_parts == 0)] = "empty"
    columns = intercept - raw @ maps.mean, typical_penalty(np.array(penalty)), status, prediction.T
    return [
        _Neuron(raw.of(n), *own, np.linalg.norm(standardised.of(n)[0], axis=0))
        for n, own in enumerate(zip(*columns, strict=True))
    ]
