"""The exact solver: working sets, screened for all neurons at once by one matrix product.

For each neuron it minimises

    mean over observed trials of loss(y, w.x + b)  +  penalty * sum |w|

on standardised features, until no feature breaks the optimality conditions by 2% of the penalty.
"""

from copy import copy
from dataclasses import dataclass, field
from itertools import repeat
from typing import Literal

import numpy as np
import torch

from striate.compute import worker_pool
from striate.progress import progress
from striate.readouts.design import Design
from striate.readouts.losses import POISSON_ELU, Targets, evaluate
from striate.readouts.newton import Objective, solve_working_set
from striate.readouts.screening import Screen
from striate.readouts.solution import NeuronFit, Solution

# Below the promised 2%, to leave room for float32 rounding in the gradient.
TOLERANCE = 0.015
MAX_ROUNDS = 50
MIN_CANDIDATES = 200
# Rough gradients serve until the violation is this small, or for so many rounds in case their error is larger.
NEARLY_OPTIMAL, ROUGH_ROUNDS = 0.2, 5

PATH_START, PATH_RATIO, PATH_STEPS = 0.2, 0.7, 20
PATH_MIN_WEIGHTS, PATH_MIN_GAIN = 10, 0.01
# A step of the path is only compared with its neighbours, so it is solved less closely: to the first of these on
# its working set, and to the second outside it. The step that is chosen is then solved to TOLERANCE.
PATH_ACCURACY, PATH_TOLERANCE = 0.03, 0.2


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

    screen = Screen(design, device)
    with worker_pool() as pool, progress("neurons fitted", total=count) as counter:
        while pending := [neuron for neuron in neurons if not neuron.finished]:
            counter.update(count - len(pending) - counter.n)
            # Neurons that need exact gradients wait for the others, and then share one product.
            early = [neuron for neuron in pending if neuron.rough_will_do and screen.can_be_rough]
            group, rough = early or pending, bool(early)
            wanted = max(len(neuron.fit.features) + neuron.room for neuron in group)
            steepest = screen.steepest([neuron.state.at.slope for neuron in group], wanted, rough)
            list(pool.map(_Neuron.advance, group, *steepest, repeat(rough)))
    return Solution.collect([neuron.fit for neuron in neurons], design, loss)


@dataclass
class _State:
    """What is known about a fit: its objective, and how far it is from optimal."""

    at: Objective
    violation: float = 0.0  # among the features last solved for
    # The steepest features that have no weight, and the sizes of their gradients.
    candidates: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0))
    rough: bool = False  # whether those sizes are only approximate


class _Neuron:
    """One neuron on its way to the optimum at one penalty."""

    searching = False  # for its penalty

    def __init__(self, design: Design, train: Targets, index: int, loss: int, penalty: float) -> None:
        self.design, self.loss = design, loss
        response, share = train.response[index], train.share[index]
        self.fit = NeuronFit.constant(response, share, loss)
        self.finished = self.fit.status != "ok" or len(design.padded) == 0
        self.rounds, self.nearly_optimal = 0, False
        if self.fit.status == "ok":
            self.fit.penalty = float(penalty)
            self.state = _State(Objective(response, share, loss, np.full(len(response), self.fit.intercept)))

    @property
    def room(self) -> int:
        """How many new features the next working set may take."""
        return max(MIN_CANDIDATES, len(self.fit.features))

    @property
    def rough_will_do(self) -> bool:
        return self.rounds < ROUGH_ROUNDS and (self.searching or not self.nearly_optimal)

    def advance(self, candidates: np.ndarray, sizes: np.ndarray, rough: bool) -> None:
        """Given the steepest features at the current fit, finish or solve on a new working set."""
        outside = ~np.isin(candidates, self.fit.features, kind="table")
        self.state.candidates, self.state.sizes = candidates[outside][: self.room], sizes[outside][: self.room]
        self.state.rough = rough
        while not self.finished:
            penalty = self.fit.penalty
            violation = (self.state.sizes - np.float64(penalty)).max(initial=self.state.violation)
            self.nearly_optimal = violation <= NEARLY_OPTIMAL * penalty
            if not violation <= (PATH_TOLERANCE if self.searching else TOLERANCE) * penalty:
                if self.rounds < MAX_ROUNDS:
                    return self._solve(violation)
                self.fit.status = "not_converged"
            elif self.state.rough and not self.searching:
                return  # to be confirmed on exact gradients
            self.penalty_solved()

    def penalty_solved(self) -> None:
        self.finished = True

    def _solve(self, violation: float) -> None:
        fit, state = self.fit, self.state
        self.rounds += 1
        candidates = state.candidates[state.sizes > 0.85 * fit.penalty]
        features = np.concatenate([fit.features, candidates])
        start = np.concatenate([fit.weights, np.zeros(len(candidates))])
        if self.searching:
            accuracy = PATH_ACCURACY * fit.penalty
        else:  # early working sets are soon replaced, so solving them closely would be wasted
            accuracy = max(0.6 * TOLERANCE * fit.penalty, 0.15 * violation)
        weights, fit.intercept, at, left = solve_working_set(
            self.design.padded, features, start, fit.intercept, state.at, fit.penalty, violation, accuracy
        )
        fit.features, fit.weights = features[weights != 0], weights[weights != 0]
        self.state = _State(at, left)


class _PathNeuron(_Neuron):
    """One neuron on a path of falling penalties, which keeps the fit that is best on validation."""

    searching = True
    best_fit: NeuronFit
    best_state: _State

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

    def validation_loss(self) -> float:
        drive = self.fit.drive(self.design, len(self.validation[0]))
        return evaluate(drive, *self.validation, self.loss)[0]

    def penalty_solved(self) -> None:
        if not self.searching:
            return super().penalty_solved()
        gain = self.null_loss - self.validation_loss()
        best_gain = max(self.gains, default=-np.inf)
        if gain > best_gain or not self.gains:
            self.best_fit, self.best_state = copy(self.fit), copy(self.state)
        self.gains.append(gain)
        self.rounds = 0
        levelled = len(self.fit.features) > PATH_MIN_WEIGHTS and gain - best_gain < PATH_MIN_GAIN * max(gain, 0)
        if levelled or len(self.gains) == PATH_STEPS or self.fit.status != "ok":
            self.best_fit.status = self.fit.status  # a path that broke off may have missed its best step
            self.fit, self.state, self.searching = self.best_fit, self.best_state, False
            return
        if len(self.fit.features):  # their gradients balanced the old penalty, so they exceed the new one
            self.state.violation += (1 - PATH_RATIO) * self.fit.penalty
        self.fit.penalty *= PATH_RATIO
