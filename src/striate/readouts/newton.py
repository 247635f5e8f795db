"""Proximal Newton for one neuron on a few hundred features."""

import numpy as np
from numba import njit

from striate.readouts.losses import evaluate

_MAX_STEPS = 60
_MAX_SWEEPS = 1500
_SWEEPS_BETWEEN_JUMPS = 20


def solve_working_set(
    design: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    intercept: float,
    response: np.ndarray,
    share: np.ndarray,
    loss: int,
    penalty: float,
    tolerance: float,
) -> tuple[np.ndarray, float, np.ndarray, float]:
    """Minimise loss + penalty * |weights| over the rows `features` of `design`, from a warm start.

    Stops when the optimality conditions hold within `tolerance`. Returns the weights, the intercept,
    the loss's slope at each stimulus, and the violation that remains.
    """
    drive = intercept + _combine(design, features, weights)
    value, slope, curvature = evaluate(drive, response, share, loss)
    previous, step = np.inf, 0.0
    for steps_left in range(_MAX_STEPS, -1, -1):
        gradient, intercept_gradient = _project(design, features, slope), slope.sum(dtype=np.float64)
        violation = max(_violation(gradient, weights, penalty), abs(intercept_gradient))
        if violation <= tolerance or not steps_left:
            break
        # The Gram matrix is most of the cost, so an old one serves while it makes progress.
        fresh = step < 1 or violation > 0.6 * previous
        if fresh:
            hessian, centre, total_curvature = _centred_gram(design, features, curvature)
        previous = violation

        gradient_at_best_intercept = gradient - centre * intercept_gradient
        accuracy = max(0.5 * tolerance, 0.05 * violation)
        change = _quadratic_lasso(hessian, gradient_at_best_intercept, weights, penalty, accuracy) - weights
        intercept_change = -intercept_gradient / total_curvature - centre @ change
        drive_change = intercept_change + _combine(design, features, change)

        norm = np.abs(weights).sum()
        promised = gradient @ change + intercept_gradient * intercept_change
        promised += penalty * (np.abs(weights + change).sum() - norm)
        step = 1.0
        while step > 1e-9:
            trial = evaluate(drive + step * drive_change, response, share, loss)
            gained = trial[0] - value + penalty * (np.abs(weights + step * change).sum() - norm)
            if gained <= 0.01 * step * promised:
                value, slope, curvature = trial
                weights = weights + step * change
                intercept += step * intercept_change
                drive += step * drive_change
                break
            step /= 2
        else:
            if fresh:
                break
    return weights, intercept, slope, violation


def _centred_gram(
    design: np.ndarray, features: np.ndarray, curvature: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The Hessian with the intercept solved out: the Gram matrix of curvature-centred features."""
    total = curvature.sum(dtype=np.float64)
    centre = _project(design, features, curvature) / total
    rows = _weighted_rows(design, features, centre.astype(np.float32), np.sqrt(curvature))
    hessian = rows @ rows.T
    # Rounding can leave a singular Gram matrix slightly indefinite.
    hessian.flat[:: len(features) + 1] += 1e-5 * hessian.diagonal() + 1e-9 * total
    return hessian, centre, total


@njit(cache=True, nogil=True, fastmath=True)
def _weighted_rows(
    design: np.ndarray, features: np.ndarray, centre: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    rows = np.empty((len(features), design.shape[1]), np.float32)
    for j, feature in enumerate(features):
        for i in range(design.shape[1]):
            rows[j, i] = (design[feature, i] - centre[j]) * factor[i]
    return rows


@njit(cache=True, nogil=True, fastmath=True)
def _project(design: np.ndarray, features: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """design[features] @ vector, without the copy."""
    out = np.empty(len(features))
    for j, feature in enumerate(features):
        total = np.float32(0)
        for i in range(len(vector)):
            total += design[feature, i] * vector[i]
        out[j] = total
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _combine(design: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights @ design[features], without the copy."""
    out = np.zeros(design.shape[1])
    for j, feature in enumerate(features):
        weight = weights[j]
        if weight != 0:
            for i in range(len(out)):
                out[i] += weight * design[feature, i]
    return out


@njit(cache=True, nogil=True)
def _violation(gradient: np.ndarray, weights: np.ndarray, penalty: float) -> float:
    worst = 0.0
    for g, w in zip(gradient, weights):  # noqa: B905 (numba's zip has no `strict`)
        worst = max(worst, abs(g) - penalty if w == 0 else abs(g + penalty * np.sign(w)))
    return worst


@njit(cache=True, nogil=True, fastmath=True)
def _quadratic_lasso(
    hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, penalty: float, tolerance: float
) -> np.ndarray:
    """Coordinate descent on the quadratic model of the loss around `start`."""
    weights, gradient = start.copy(), gradient.copy()
    for sweep in range(1, _MAX_SWEEPS + 1):
        for j in range(len(weights)):
            pull = weights[j] * hessian[j, j] - gradient[j]
            new = np.sign(pull) * max(abs(pull) - penalty, 0.0) / hessian[j, j]
            change = new - weights[j]
            if change != 0:
                weights[j] = new
                for k in range(len(weights)):
                    gradient[k] += change * hessian[j, k]
        if _violation(gradient, weights, penalty) <= tolerance:
            break
        if sweep % _SWEEPS_BETWEEN_JUMPS == 0:
            _jump(hessian, gradient, weights, penalty)
    return weights


@njit(cache=True, nogil=True, fastmath=True)
def _jump(hessian: np.ndarray, gradient: np.ndarray, weights: np.ndarray, penalty: float) -> None:
    """Solve directly for the non-zero weights, in place: coordinate descent crawls on correlated features."""
    active = np.flatnonzero(weights)
    if len(active) == 0:
        return
    block = np.empty((len(active), len(active)))
    for a, j in enumerate(active):
        for b, k in enumerate(active):
            block[a, b] = hessian[j, k]
    current = weights[active]
    slope = gradient[active] + penalty * np.sign(current)
    direction = -np.linalg.solve(block, slope)
    for _ in range(12):
        change = np.where((current + direction) * current > 0, direction, -current)
        if change @ (slope + 0.5 * (block @ change)) < 0:
            for a, j in enumerate(active):
                weights[j] += change[a]
                for k in range(len(weights)):
                    gradient[k] += change[a] * hessian[j, k]
            return
        direction /= 2
