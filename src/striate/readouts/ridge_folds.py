"""Ridge in every fold, from one pass over the features.

They are standardised once, over all the images and with no regard to any response, so that one kernel serves all folds.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from striate.compute import product
from striate.readouts.kind import FoldedProblem, FoldResponses
from striate.readouts.losses import GAUSSIAN
from striate.readouts.ridge import components_of_features, components_of_kernel, kernel_of, regress
from striate.readouts.solution import (
    NeuronFit,
    Solution,
    mean_intercept,
    merge_statuses,
    penalty_for_refit,
    status_after,
    typical_penalty,
)


class _FoldFit(NamedTuple):
    weights: torch.Tensor  # (neuron, row of the basis)
    intercept: np.ndarray
    penalty: np.ndarray
    status: np.ndarray
    prediction: np.ndarray


def solve_ridge_folds(problem: FoldedProblem, refit: bool) -> Solution:
    images = problem.folds[0].trials.shape[1]
    design = problem.design(np.arange(images), np.empty(0, int))
    features = torch.from_numpy(design.train).to(problem.device).contiguous()
    is_kernel = len(features) > len(problem.folds[0].rows.train)
    basis = kernel_of(features) if is_kernel else features
    folds = [_fit_fold(basis, is_kernel, fold, problem.penalty) for fold in problem.folds]
    if refit:
        folds = [_refit(basis, is_kernel, *pair) for pair in zip(problem.folds, folds, strict=True)]

    status, shares = merge_statuses(np.array([fold.status for fold in folds]))
    mean = torch.einsum("fn,fnw->nw", basis.new_tensor(shares), torch.stack([fold.weights for fold in folds]))
    weights = (product(features, mean).T if is_kernel else mean).double().cpu().numpy()
    intercept = mean_intercept([fold.intercept for fold in folds], shares)
    penalty, fits = typical_penalty(np.array([fold.penalty for fold in folds])), []
    for neuron, row in enumerate(weights):
        used = np.arange(len(row) if np.isfinite(penalty[neuron]) else 0)
        fits.append(NeuronFit(used, row[: len(used)], intercept[neuron], penalty[neuron], status[neuron]))
    prediction = np.concatenate([fold.prediction for fold in folds])
    return replace(Solution.collect(fits, design, GAUSSIAN), prediction=prediction)


def _refit(basis: torch.Tensor, is_kernel: bool, fold: FoldResponses, first: _FoldFit) -> _FoldFit:
    second = _fit_fold(basis, is_kernel, fold.for_refit(), penalty_for_refit(first.penalty))
    return second._replace(
        prediction=np.concatenate([first.prediction[: len(fold.rows.validation)], second.prediction]),
        penalty=first.penalty,
        status=status_after(first.status, second.status),
    )


def _fit_fold(
    basis: torch.Tensor, is_kernel: bool, fold: FoldResponses, penalty: float | np.ndarray | Literal["auto"]
) -> _FoldFit:
    """`basis` is (feature, image), or the kernel."""
    rows, constants = fold.rows, NeuronFit.constants(fold.train, GAUSSIAN)
    status, intercept = np.array([each.status for each in constants]), np.array([each.intercept for each in constants])
    learnt, weights, chosen = status == "ok", basis.new_zeros((len(status), len(basis))), np.full(len(status), np.nan)
    if learnt.any() and basis[:, rows.train].diff().any():
        components, to_weights = _components(basis, rows.train, is_kernel)
        middle = basis[:, rows.train].mean(1)
        held_out = to_weights.T @ (basis[:, rows.validation] - middle[:, None])
        fit = regress(components, fold.train, penalty, held_out, fold.validation)
        weights = fit.coef @ to_weights.T * torch.from_numpy(learnt).to(basis.device)[:, None]
        intercept = np.where(learnt, (fit.intercept - weights @ middle).cpu().numpy(), intercept)
        chosen[learnt] = fit.penalty.cpu().numpy()[learnt]
        status = np.where(learnt & ~fit.converged.cpu().numpy(), "not_converged", status)
    return _FoldFit(
        weights, intercept, chosen, status, (basis[:, rows.held_out].T @ weights.T).cpu().numpy() + intercept
    )


def _components(basis: torch.Tensor, train: np.ndarray, is_kernel: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the training images, about their own mean; and the map from components to the rows of `basis`."""
    if not is_kernel:
        own = basis[:, train]
        return components_of_features(own - own.mean(1, keepdim=True))
    own = basis[train][:, train]
    components, to_images = components_of_kernel(own - own.mean(0) - own.mean(1, keepdim=True) + own.mean())
    to_weights = basis.new_zeros((len(basis), to_images.shape[1]))
    to_weights[train] = to_images - to_images.mean(0)
    return components, to_weights
