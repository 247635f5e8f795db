"""The dense readout."""

from typing import TYPE_CHECKING

from striate.readouts.kind import FoldedProblem, Problem, ReadoutKind

if TYPE_CHECKING:
    from striate.readouts.solution import Solution


class Ridge(ReadoutKind):
    title = "ridge regression"
    settings = ("penalty", "refit")

    def solve(self, problem: Problem) -> "Solution":
        from striate.readouts.ridge import solve_ridge

        return solve_ridge(problem.design, problem.train, problem.penalty, problem.validation, problem.device)

    def solve_layer(self, problem: FoldedProblem) -> "Solution":
        from striate.readouts.ridge_folds import solve_ridge_folds

        is_folded = len(problem.folds) > 1
        return solve_ridge_folds(problem, bool(self.readout.refit)) if is_folded else super().solve_layer(problem)

    def working_bytes(self, features: int, images: int, neurons: int) -> float:
        eigenvectors = 16 * min(features, images) ** 2
        return super().working_bytes(features, images, neurons) + eigenvectors
