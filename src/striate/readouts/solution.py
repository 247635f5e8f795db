"""What a solver returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from striate.compute import worker_pool
from striate.readouts.design import Design
from striate.readouts.losses import Targets, drive_for, rate
from striate.recordings.trials import differs


@dataclass
class NeuronFit:
    """One neuron's non-zero weights, on the standardised features of a design."""

    features: np.ndarray
    weights: np.ndarray
    intercept: float
    penalty: float
    status: str

    @classmethod
    def constant(cls, response: np.ndarray, share: np.ndarray, loss: int) -> Self:
        """The fit with no weights. Its status is `ok` if there is anything more to learn."""
        observed = response[share > 0]
        if len(observed) == 0:
            return cls(np.empty(0, np.int64), np.empty(0), np.nan, np.nan, "unmeasured")
        status = "ok" if differs(observed) else "silent"
        return cls(np.empty(0, np.int64), np.empty(0), drive_for(response @ share, loss), np.nan, status)

    @classmethod
    def constants(cls, targets: Targets, loss: int) -> list[Self]:
        return [cls.constant(*neuron, loss) for neuron in zip(targets.response, targets.share, strict=True)]

    def drive(self, design: Design, stimuli: int | None = None) -> np.ndarray:
        """w.x + b on the first so many held-out stimuli, or on all."""
        return self.intercept + design.project(self.features, self.weights, stimuli)


@dataclass(frozen=True)
class Solution:
    """Every neuron's readout, applying to the features as they were given."""

    coef: sparse.csr_array  # (neuron, column)
    intercept: np.ndarray
    penalty: np.ndarray
    status: np.ndarray  # ok, empty, silent, unmeasured or not_converged
    prediction: np.ndarray  # (held-out stimulus, neuron)
    scale: np.ndarray  # by which each column was standardised

    def after(self, first: Self, n_validation: int) -> Self:
        """This refit, with the validation predictions of the fit that had not seen them."""
        return replace(
            self,
            prediction=np.concatenate([first.prediction[:n_validation], self.prediction]),
            penalty=first.penalty,
            status=status_after(first.status, self.status),
        )

    @classmethod
    def collect(cls, fits: list[NeuronFit], design: Design, loss: int) -> Self:
        weights = [fit.weights / design.scale[fit.features] for fit in fits]
        coef = sparse.csr_array(
            (
                np.concatenate(weights),
                np.concatenate([design.columns[fit.features] for fit in fits]),
                np.cumsum([0, *map(len, weights)]),
            ),
            shape=(len(fits), design.n_columns),
        )
        coef.sort_indices()
        shifts = [w @ design.mean[fit.features] for w, fit in zip(weights, fits, strict=True)]
        with worker_pool() as pool:
            drives = list(pool.map(lambda fit: fit.drive(design), fits))
        scale = np.zeros(design.n_columns)
        scale[design.columns] = design.scale
        return cls(
            coef,
            np.array([fit.intercept for fit in fits]) - shifts,
            np.array([fit.penalty for fit in fits]),
            np.array(["empty" if fit.status == "ok" and not len(fit.weights) else fit.status for fit in fits]),
            rate(np.stack(drives, axis=1), loss),
            scale,
        )

    @classmethod
    def of_folds(cls, folds: Sequence[Self]) -> Self:
        """The mean of the folds' readouts, with each fold's own predictions, one after another."""
        status, shares = merge_statuses(np.array([fold.status for fold in folds]))
        parts = [sparse.diags_array(share) @ fold.coef for share, fold in zip(shares, folds, strict=True)]
        coef = sum(parts[1:], parts[0]).tocsr()
        coef.sort_indices()
        return cls(
            coef,
            mean_intercept([fold.intercept for fold in folds], shares),
            typical_penalty(np.array([fold.penalty for fold in folds])),
            status,
            np.concatenate([fold.prediction for fold in folds]),
            np.max([fold.scale for fold in folds], 0),
        )


def merge_statuses(statuses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (fold, neuron): each neuron's status, and each fold's share in its mean readout.

    Folds with nothing to learn from have none, unless all are such.
    """
    order = ["not_converged", "ok", "empty", "silent", "unmeasured"]
    status = np.select([(statuses == name).any(0) for name in order], order, "")
    counted = np.isin(statuses, order[:3]) | (statuses == status)
    return status, counted / counted.sum(0)


def penalty_for_refit(chosen: np.ndarray) -> np.ndarray:
    """A neuron that the first fit could not use has no penalty, and keeps only its mean."""
    return np.nan_to_num(chosen, nan=np.inf)


def status_after(first: np.ndarray, refitted: np.ndarray) -> np.ndarray:
    """A refit cannot mend a first fit that failed, or had nothing to learn from."""
    return np.where(np.isin(first, ["ok", "empty"]), refitted, first)


def mean_intercept(intercepts: Sequence[np.ndarray] | np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Over folds. One with no share may have no finite intercept."""
    return (shares * np.where(shares > 0, intercepts, 0)).sum(0)


def typical_penalty(penalties: np.ndarray) -> np.ndarray:
    """The median over folds, of those that have one."""
    return np.ma.median(np.ma.masked_invalid(penalties), axis=0).filled(np.nan)
