"""The inner loops of proximal Newton, which minimise a quadratic model of the loss plus the penalty."""

import numpy as np
from numba import njit

_MAX_SWEEPS = 1500
_SWEEPS_BETWEEN_JUMPS = 20


@njit(cache=True, nogil=True)
def aligned_rows(count: int, length: int) -> np.ndarray:
    """Empty float32 rows, lengthened so that each starts on a 64-byte line: a vector that straddles two is slow."""
    width = -(-length // 16) * 16
    memory = np.empty(count * width + 16, np.float32)
    start = (64 - np.int64(memory.ctypes.data) % 64) // 4
    return memory[start : start + count * width].reshape(count, width)


def centred_gram(
    design: np.ndarray, features: np.ndarray, curvature: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The Hessian with the intercept solved out: the Gram matrix of curvature-centred features."""
    total = curvature.sum(dtype=np.float64)
    centre = project(design, features, curvature) / total
    rows = _weighted_rows(design, features, centre.astype(np.float32), np.sqrt(curvature))
    hessian = rows @ rows.T
    # Rounding can leave a singular Gram matrix slightly indefinite.
    hessian.flat[:: len(features) + 1] += 1e-5 * hessian.diagonal() + 1e-9 * total
    return hessian, centre, total


@njit(cache=True, nogil=True, fastmath=True)
def _weighted_rows(design: np.ndarray, features: np.ndarray, centre: np.ndarray, factor: np.ndarray) -> np.ndarray:
    rows = np.empty((len(features), len(factor)), np.float32)
    for j, feature in enumerate(features):
        for i in range(len(factor)):
            rows[j, i] = (design[feature, i] - centre[j]) * factor[i]
    return rows


@njit(cache=True, nogil=True, fastmath=True)
def project(design: np.ndarray, features: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """design[features] @ vector, without the copy."""
    out = np.empty(len(features))
    for j, feature in enumerate(features):
        total = np.float32(0)
        for i in range(len(vector)):
            total += design[feature, i] * vector[i]
        out[j] = total
    return out


@njit(cache=True, nogil=True, fastmath=True)
def combine(design: np.ndarray, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights @ design[features], without the copy."""
    out = np.zeros(design.shape[1])
    for j, feature in enumerate(features):
        weight = weights[j]
        if weight != 0:
            for i in range(len(out)):
                out[i] += weight * design[feature, i]
    return out


@njit(cache=True, nogil=True)
def violation(gradient: np.ndarray, weights: np.ndarray, penalty: float) -> float:
    worst = 0.0
    for g, w in zip(gradient, weights):  # noqa: B905 (numba's zip has no `strict`)
        worst = max(worst, abs(g) - penalty if w == 0 else abs(g + penalty * np.sign(w)))
    return worst


@njit(cache=True, nogil=True, fastmath=True)
def quadratic_lasso(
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
        if violation(gradient, weights, penalty) <= tolerance:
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
                for other in range(len(weights)):
                    gradient[other] += change[a] * hessian[j, other]
            return
        direction /= 2


@njit(cache=True, nogil=True, fastmath=True)
def descend(
    design: np.ndarray,
    features: np.ndarray,
    start: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    penalty: float,
    accuracy: float,
    most_sweeps: int,
) -> tuple[np.ndarray, float, int]:
    """Coordinate descent on the quadratic model without its Gram matrix, by keeping the model's slope.

    Returns the change in the weights and in the intercept, and the sweeps taken.
    """
    total = curvature.astype(np.float64).sum()
    intercept_change = -slope.astype(np.float64).sum() / total
    scratch, n = aligned_rows(2, len(slope)), len(slope)
    scratch[0, :n], scratch[1, :n] = slope + np.float32(intercept_change) * curvature, curvature
    slope, curvature = scratch[0, :n], scratch[1, :n]
    weights, centre, diagonal = start.copy(), np.zeros(len(start), np.float32), np.zeros(len(start))
    np.random.seed(most_sweeps)  # noqa: NPY002 (this is numba's generator, one for each thread)
    for sweep in range(1, most_sweeps + 1):
        worst = 0.0
        # A fixed order crawls when all features share a component, as those of untrained layers do.
        for j in np.random.permutation(len(features)):  # noqa: NPY002
            if sweep > 1 and weights[j] == 0:
                continue
            row, gradient = design[features[j]], np.float32(0)
            for i in range(len(slope)):
                gradient += row[i] * slope[i]
            if weights[j] == 0 and abs(gradient) <= penalty:
                continue
            if diagonal[j] == 0:
                first, second = np.float32(0), np.float32(0)
                for i in range(len(slope)):
                    first += curvature[i] * row[i]
                    second += curvature[i] * row[i] * row[i]
                centre[j], diagonal[j] = (first / total, max(second - first**2 / total, 1e-4 * second + 1e-9 * total))
            pull = weights[j] * diagonal[j] - gradient
            new = np.sign(pull) * max(abs(pull) - penalty, 0.0) / diagonal[j]
            change, middle = np.float32(new - weights[j]), centre[j]
            worst = max(worst, abs(change) * diagonal[j])
            weights[j] = new
            for i in range(len(slope)):
                slope[i] += change * curvature[i] * (row[i] - middle)
            intercept_change -= change * middle
        if worst <= accuracy:
            break
    return weights - start, intercept_change, sweep
