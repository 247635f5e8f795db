"""The sparse readout: solved exactly, or by the authors' recipe."""

from typing import TYPE_CHECKING

from striate.readouts.kind import Problem, ReadoutKind

if TYPE_CHECKING:
    from striate.readouts.solution import Solution


class Lasso(ReadoutKind):
    title = "lasso regression"
    settings = ("penalty", "solver", "link", "refit")

    def solve(self, problem: Problem) -> "Solution":
        from striate.readouts.adam import solve_adam
        from striate.readouts.lasso import solve_lasso

        design, _, train, validation, trials, loss, penalty, device = problem
        if self.readout.solver == "adam":
            return solve_adam(design, trials, validation, loss, float(penalty), device)
        return solve_lasso(design, train, loss, penalty, validation, device)

    @property
    def can_refit(self) -> bool:
        return self.readout.solver == "exact"

    def check(self) -> None:
        super().check()
        if self.readout.solver == "adam" and self.readout.penalty == "auto":
            raise ValueError('"solver: adam" needs a number for "penalty" (the authors used 0.03)')

    def slowness(self) -> float:
        first = 400 if self.readout.solver == "adam" else 6 if self.readout.penalty == "auto" else 1
        return first + (2 if self.readout.refit else 0)

    def working_bytes(self, features: int, images: int, neurons: int) -> float:
        return super().working_bytes(features, images, neurons) if self.readout.solver == "adam" else 0
