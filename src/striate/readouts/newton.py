"""Proximal Newton for one neuron on a few hundred features."""

from dataclasses import dataclass

import numpy as np

from striate.readouts import kernels
from striate.readouts.losses import evaluate

_MAX_STEPS = 60
# A Gram matrix costs about as much as one sweep over the stimuli for every so many features.
_FEATURES_PER_SWEEP = 12


@dataclass
class Objective:
    """One neuron's loss, and its value, slope and curvature at the current drive."""

    response: np.ndarray
    share: np.ndarray
    loss: int
    drive: np.ndarray

    def __post_init__(self) -> None:
        self.value, self.slope, self.curvature = evaluate(self.drive, self.response, self.share, self.loss)

    def moved(self, change: np.ndarray) -> "Objective":
        return Objective(self.response, self.share, self.loss, self.drive + change)


def solve_working_set(
    design: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    intercept: float,
    at: Objective,
    penalty: float,
    violation: float,
    tolerance: float,
) -> tuple[np.ndarray, float, Objective, float]:
    """Minimise loss + penalty * |weights| over the rows `features` of `design`, from a warm start.

    `violation` is how far the start is from optimal. Stops within `tolerance`, and returns the weights,
    the intercept, the objective there, and the violation that remains.
    """
    # Sweeps over the stimuli are the cheapest way, until correlated features make them crawl.
    sweeps_left = 12 + len(features) // _FEATURES_PER_SWEEP
    gradient, intercept_gradient = np.zeros(len(features)), 0.0
    outdated, fresh = True, False
    for _ in range(_MAX_STEPS):
        accuracy = max(0.7 * tolerance, 0.05 * violation)
        if sweeps_left > 0:
            change, intercept_change, sweeps = kernels.descend(
                design, features, weights, at.slope, at.curvature, penalty, accuracy, sweeps_left
            )
            sweeps_left -= sweeps + 2
        else:
            if fresh := outdated:
                hessian, centre, total_curvature = kernels.centred_gram(design, features, at.curvature)
            at_best_intercept = gradient - centre * intercept_gradient
            change = kernels.quadratic_lasso(hessian, at_best_intercept, weights, penalty, accuracy) - weights
            intercept_change = -intercept_gradient / total_curvature - centre @ change
            outdated = False

        drive_change = intercept_change + kernels.combine(design, features, change)[: len(at.drive)]
        step, at = _line_search(at, drive_change, weights, change, penalty)
        weights, intercept = weights + step * change, intercept + step * intercept_change
        gradient, intercept_gradient = (kernels.project(design, features, at.slope), at.slope.sum(dtype=np.float64))
        previous, violation = (violation, max(kernels.violation(gradient, weights, penalty), abs(intercept_gradient)))
        if violation <= tolerance or (fresh and not step):
            break
        # An old Gram matrix serves while it makes progress.
        outdated |= step < 1 or violation > 0.6 * previous
    return weights, intercept, at, violation


def _line_search(
    at: Objective, drive_change: np.ndarray, weights: np.ndarray, change: np.ndarray, penalty: float
) -> tuple[float, Objective]:
    norm = np.abs(weights).sum()
    promised = at.slope @ drive_change + penalty * (np.abs(weights + change).sum() - norm)
    step = 1.0
    while step > 1e-9:
        trial = at.moved(step * drive_change)
        gained = trial.value - at.value + penalty * (np.abs(weights + step * change).sum() - norm)
        if gained <= 0.01 * step * promised:
            return step, trial
        step /= 2
    return 0.0, at
