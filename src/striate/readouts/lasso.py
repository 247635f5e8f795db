"""The exact solver: working sets, screened for all neurons at once by one matrix product.

For each neuron it minimises

    mean over observed trials of loss(y, w.x + b)  +  penalty * sum |w|

on standardised features, until no feature breaks the optimality conditions by 2% of the penalty.
"""

from copy import copy
from typing import Literal

import numpy as np
import torch

from striate.compute import worker_pool
from striate.progress import progress
from striate.readouts.design import Design
from striate.readouts.losses import POISSON_ELU, Targets, evaluate
from striate.readouts.newton import Objective, solve_working_set
from striate.readouts.solution import NeuronFit, Solution

# Below the promised 2%, to leave room for float32 rounding in the gradient.
TOLERANCE = 0.015
MAX_ROUNDS = 50
MIN_CANDIDATES = 100
_GRADIENT_ELEMENTS = 2**25

PATH_START, PATH_RATIO, PATH_STEPS = 0.2, 0.7, 20
PATH_MIN_WEIGHTS, PATH_MIN_GAIN = 10, 0.01


def solve_lasso(
    design: Design,
    train: Targets,
    loss: int,
    penalty: float | np.ndarray | Literal["auto"],
    validation: Targets | None = None,
    device: torch.device | None = None,
) -> Solution:
    """Fit every neuron at a given penalty (one for all, or one each) or at its best on validation.

    `validation`, needed for `auto`, describes the first of the design's held-out stimuli.
    """
    count = len(train.response)
    neurons: list[_Neuron]
    if isinstance(penalty, str):
        assert validation is not None
        neurons = [_PathNeuron(design, train, n, loss, validation) for n in range(count)]
    else:
        neurons = [_Neuron(design, train, n, loss, p) for n, p in enumerate(np.broadcast_to(penalty, count))]

    features = torch.from_numpy(design.train).to(device)
    with worker_pool() as pool, progress("neurons fitted", total=count) as counter:
        while pending := [neuron for neuron in neurons if not neuron.finished]:
            counter.update(count - len(pending) - counter.n)
            slopes = np.stack([neuron.at.slope for neuron in pending])
            wanted = max(len(neuron.fit.features) + neuron.room for neuron in pending)
            sizes, candidates = _steepest(features, torch.from_numpy(slopes).to(device), wanted)
            list(pool.map(_Neuron.advance, pending, candidates, sizes))
        return Solution.collect([neuron.fit for neuron in neurons], design, loss)


def gradient_product(features: torch.Tensor, slopes: torch.Tensor) -> torch.Tensor:
    """(feature, stimulus) times (neuron, stimulus), as (feature, neuron).

    On a CPU it is a 1 x 1 convolution by oneDNN, which uses the widest vector instructions on any make of
    processor, and rounds alike on any number of threads. torch's matrix product is three times slower on AMD.
    """
    if features.is_cuda or not torch.backends.mkldnn.is_available():
        return features @ slopes.T
    # Called by name, because conv2d passes oneDNN over when it has one thread.
    images, kernels = features.contiguous()[None, :, None].permute(0, 3, 1, 2), slopes.contiguous()[:, :, None, None]
    product = torch.mkldnn_convolution(images, kernels, None, (0, 0), (1, 1), (1, 1), 1)
    return product[0, :, :, 0].T


def _steepest(features: torch.Tensor, slopes: torch.Tensor, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """Each neuron's largest absolute gradients, in falling order, and the features they belong to."""
    sizes, indices = [], []
    step = max(wanted, _GRADIENT_ELEMENTS // len(slopes))
    for start in range(0, len(features), step):
        gradient = gradient_product(features[start : start + step], slopes).abs_().T.contiguous()
        top = gradient.topk(min(wanted, gradient.shape[1]), sorted=False)
        sizes.append(top.values)
        indices.append(top.indices + start)
    top = torch.cat(sizes, 1).topk(min(wanted, len(features)))
    return top.values.cpu().numpy(), torch.cat(indices, 1).gather(1, top.indices).cpu().numpy()


class _Neuron:
    """One neuron on its way to the optimum at one penalty."""

    def __init__(self, design: Design, train: Targets, index: int, loss: int, penalty: float) -> None:
        self.design, self.loss = design, loss
        response, share = train.response[index], train.share[index]
        self.fit = NeuronFit.constant(response, share, loss)
        self.finished = self.fit.status != "ok" or len(design.train) == 0
        self.rounds = 0
        self.violation = 0.0  # among the features last solved for
        if self.fit.status == "ok":
            self.fit.penalty = float(penalty)
            self.at = Objective(response, share, loss, np.full(len(response), self.fit.intercept))

    @property
    def room(self) -> int:
        """How many new features the next working set may take."""
        return max(MIN_CANDIDATES, len(self.fit.features))

    def advance(self, candidates: np.ndarray, sizes: np.ndarray) -> None:
        """Given the steepest features at the current fit, finish or solve on a new working set."""
        outside = ~np.isin(candidates, self.fit.features, kind="table")
        candidates, sizes = candidates[outside][: self.room], sizes[outside][: self.room]
        while True:
            penalty = self.fit.penalty
            violation = max(self.violation, sizes.max(initial=0) - penalty)
            converged = violation <= TOLERANCE * penalty
            if not converged and self.rounds < MAX_ROUNDS:
                break
            self.fit.status = "ok" if converged else "not_converged"
            self.finished = not self.lower_penalty()
            if self.finished:
                return

        self.rounds += 1
        candidates = candidates[sizes > 0.85 * penalty]
        features = np.concatenate([self.fit.features, candidates])
        start = np.concatenate([self.fit.weights, np.zeros(len(candidates))])
        # Early working sets are soon replaced, so solving them closely would be wasted.
        tolerance = max(0.6 * TOLERANCE * penalty, 0.1 * violation)
        weights, self.fit.intercept, self.at, self.violation = solve_working_set(
            self.design.train, features, start, self.fit.intercept, self.at, penalty, violation, tolerance
        )
        self.fit.features, self.fit.weights = features[weights != 0], weights[weights != 0]

    def lower_penalty(self) -> bool:
        """Move on to a further penalty, if there is one."""
        return False


class _PathNeuron(_Neuron):
    """One neuron on a path of falling penalties, which keeps the fit that is best on validation."""

    def __init__(self, design: Design, train: Targets, index: int, loss: int, validation: Targets) -> None:
        (mean,), (sd,) = train.of([index]).moments()
        # The gradient's natural size, so that one path suits mean counts of 0.01 and of 500.
        unit = sd / (max(mean, 1) if loss == POISSON_ELU else 1)
        super().__init__(design, train, index, loss, PATH_START * unit)
        self.validation = validation.response[index], validation.share[index]
        if self.fit.status == "ok" and not self.validation[1].any():
            self.fit, self.finished = NeuronFit.constant(*self.validation, loss), True
        self.null_loss = self.validation_loss()
        self.gains: list[float] = []
        self.best = self.fit

    def validation_loss(self) -> float:
        drive = self.fit.drive(self.design, len(self.validation[0]))
        return evaluate(drive, *self.validation, self.loss)[0]

    def lower_penalty(self) -> bool:
        gain = self.null_loss - self.validation_loss()
        best_gain = max(self.gains, default=-np.inf)
        self.gains.append(gain)
        if gain > best_gain:
            self.best = copy(self.fit)
        levelled = len(self.fit.features) > PATH_MIN_WEIGHTS and gain - best_gain < PATH_MIN_GAIN * max(gain, 0)
        if levelled or len(self.gains) == PATH_STEPS or self.fit.status != "ok":
            self.best.status = self.fit.status
            self.fit = self.best
            return False
        if len(self.fit.features):
            self.violation += (1 - PATH_RATIO) * self.fit.penalty
        self.fit.penalty *= PATH_RATIO
        self.rounds = 0
        return True
