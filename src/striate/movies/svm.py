"""Spike or no spike, by RBF support vector machines. Each kernel serves every cell and every C."""

from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from striate.compute import worker_pool
from striate.progress import progress
from striate.scoring.roc import auc

COSTS = (0.1, 1.0, 10.0)
GAMMAS = (0.1, 1.0, 10.0)  # over the number of components
# Spikes are rare. Without weights, the widest margin is often to call every bin silent.
SVC_OPTIONS = {"class_weight": "balanced"}
_ROWS = 2048


def _train(kernel: np.ndarray, spiked: np.ndarray, cost: float) -> np.ndarray:
    """Each training bin's signed weight, and then the intercept."""
    with config_context(assume_finite=True):
        machine = SVC(C=cost, kernel="precomputed", **SVC_OPTIONS).fit(kernel, spiked)
    weights = np.zeros(len(spiked) + 1)
    weights[machine.support_], weights[-1] = machine.dual_coef_[0], machine.intercept_[0]
    return weights


def _decisions(train: np.ndarray, new: np.ndarray, gamma: float, tasks: list[tuple[np.ndarray, float]]) -> np.ndarray:
    """(new bin, task), for tasks of labels and a cost."""
    kernel = rbf_kernel(train, gamma=gamma)
    with worker_pool() as pool:
        weights = np.stack(
            list(progress("SVMs fitted", pool.map(lambda task: _train(kernel, *task), tasks), total=len(tasks))), 1
        )
    parts = [rbf_kernel(new[start : start + _ROWS], train, gamma) @ weights[:-1] for start in range(0, len(new), _ROWS)]
    return np.concatenate(parts) + weights[-1]


def fit_svms(train: np.ndarray, counts: np.ndarray, n_fit: int, new: np.ndarray) -> dict[str, Any]:
    """Choose C and gamma on the training bins past `n_fit`, refit on all, and give probabilities for `new`.

    Every cell must have both classes on both sides of `n_fit`.
    """
    spiked, cells = counts > 0, np.arange(counts.shape[1])
    gammas = np.array(GAMMAS) / train.shape[1]
    tasks = [(spiked[:n_fit, cell], cost) for cost, cell in product(COSTS, cells)]
    # (validation bin, gamma and cost, cell)
    trial = np.hstack([_decisions(train[:n_fit], train[n_fit:], gamma, tasks) for gamma in gammas])
    trial = trial.reshape(len(trial), -1, len(cells))
    best = np.argmax([auc(decisions, spiked[n_fit:]) for decisions in trial.swapaxes(0, 1)], 0)
    gamma, cost = gammas[best // len(COSTS)], np.array(COSTS)[best % len(COSTS)]

    decision = np.empty((len(new), len(cells)))
    for value in np.unique(gamma):
        group = cells[gamma == value]
        decision[:, group] = _decisions(train, new, value, [(spiked[:, cell], cost[cell]) for cell in group])
    validation = trial[:, best, cells]
    chance = [_platt(validation[:, cell], spiked[n_fit:, cell], decision[:, cell]) for cell in cells]
    return {"prediction": np.stack(chance, 1), "validation": validation, "cost": cost, "gamma": gamma}


def _platt(validation: np.ndarray, spiked: np.ndarray, decision: np.ndarray) -> np.ndarray:
    """A sigmoid fitted on validation bins. It always rises, so that it cannot change an AUC."""
    scale = validation.std() or 1
    sigmoid = LogisticRegression().fit(validation[:, None] / scale, spiked)
    sigmoid.coef_ = np.maximum(sigmoid.coef_, 1e-6)
    return sigmoid.predict_proba(decision[:, None] / scale)[:, 1]
