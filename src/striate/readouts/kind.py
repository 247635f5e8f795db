"""What striate must know of a kind of readout. Planning asks too, so a kind imports its solver only to solve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from striate.registry import READOUTS
from striate.study.models import Readout

if TYPE_CHECKING:
    import numpy as np
    import torch

    from striate.fields.maps import Maps
    from striate.readouts.design import Design
    from striate.readouts.losses import Targets
    from striate.readouts.solution import Solution
    from striate.recordings.cohorts import Fold

_WHY_NOT = {
    "solver": "applies only to the lasso",
    "link": "applies only to the Poisson family",
    "penalty": "does not apply to this readout",
}


class Problem(NamedTuple):
    """One layer, and every neuron's responses."""

    design: "Design"
    shape: tuple[int, ...]  # of the layer
    train: "Targets"
    validation: "Targets"  # for the first of the design's held-out stimuli
    trials: "np.ndarray"  # (repeat, training stimulus, neuron)
    loss: int
    penalty: "float | np.ndarray | Literal['auto']"
    device: "torch.device"


class FoldResponses(NamedTuple):
    """What one fold learns from."""

    rows: "Fold"
    train: "Targets"
    validation: "Targets"
    trials: "np.ndarray"  # (repeat, stimulus, neuron), of every fold

    def for_refit(self) -> "FoldResponses":
        """With the validation images among the training images."""
        rows = self.rows.for_refit()
        return self._replace(rows=rows, train=self.train.from_trials(self.trials[:, rows.train]))


class FoldedProblem(NamedTuple):
    """One layer, and the responses of each fold. A study with one split has one."""

    design: Callable[["np.ndarray", "np.ndarray"], "Design"]  # from the rows to train on, and those to hold out
    maps: Callable[["np.ndarray"], "Maps"]  # from the rows to standardise on
    shape: tuple[int, ...]
    folds: Sequence[FoldResponses]
    loss: int
    penalty: "float | Literal['auto']"
    device: "torch.device"

    def of(self, fold: FoldResponses) -> Problem:
        design, trials = self.design(fold.rows.train, fold.rows.held_out), fold.trials[:, fold.rows.train]
        return Problem(design, self.shape, fold.train, fold.validation, trials, self.loss, self.penalty, self.device)


@dataclass(frozen=True)
class ReadoutKind:
    readout: Readout

    title: ClassVar[str]
    settings: ClassVar[tuple[str, ...]] = ("penalty",)  # with no "link", it minimises the squared error
    needs_map: ClassVar[bool] = False
    fits_movies: ClassVar[bool] = True

    def solve(self, problem: Problem) -> "Solution":
        """Every kind that does not replace `solve_layer` needs one."""
        raise NotImplementedError

    def solve_layer(self, problem: FoldedProblem) -> Any:
        """A `Solution`, or one like it. By default, each fold is just another split."""
        from striate.readouts.solution import Solution

        folds = [self._solve_fold(problem, fold) for fold in problem.folds]
        return Solution.of_folds(folds) if len(folds) > 1 else folds[0]

    def _solve_fold(self, problem: FoldedProblem, fold: FoldResponses) -> "Solution":
        from striate.readouts.solution import penalty_for_refit

        first = self.solve(problem.of(fold))
        if not self.readout.refit:
            return first
        refitted = self.solve(problem.of(fold.for_refit())._replace(penalty=penalty_for_refit(first.penalty)))
        return refitted.after(first, len(fold.rows.validation))

    @property
    def can_refit(self) -> bool:
        return "refit" in self.settings

    @property
    def family(self) -> str:
        return self.readout.family if "link" in self.settings else "gaussian"

    def check(self) -> None:
        for name in _WHY_NOT.keys() - self.settings:
            self.readout.refuse({name}, _WHY_NOT[name])
        if self.readout.refit and not self.can_refit:
            raise ValueError('"refit" does not apply to this readout, which needs its validation images to the end')
        if self.readout.family not in ("auto", self.family):
            raise ValueError(f"{self.readout.kind} minimises the squared error, so its family cannot be poisson")

    def in_words(self, family: str) -> str:
        """For the report's methods, given the family that the responses turned out to need."""
        details = [f"{self.readout.link} link"] if family == "poisson" else []
        if "penalty" in self.settings:
            penalty = "chosen on validation images" if self.readout.penalty == "auto" else self.readout.penalty
            details += ["solved exactly" if self.readout.solver == "exact" else "trained by Adam", f"penalty {penalty}"]
        return f"{family.capitalize()} {self.title}" + (f" ({', '.join(details)})" if details else "")

    def slowness(self) -> float:
        """Its time, as a multiple of the lasso's at a fixed penalty."""
        return 30

    def working_bytes(self, features: int, images: int, neurons: int) -> float:
        """Its memory beyond the design's. By default: a transposed copy, and a weight for every feature."""
        return features * (8 * images + 60 * neurons)


def readout_kind(readout: Readout) -> ReadoutKind:
    return READOUTS[readout.kind].load()(readout)
