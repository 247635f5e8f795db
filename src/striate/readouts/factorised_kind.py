"""The space-by-channel readout."""

from typing import TYPE_CHECKING

from striate.readouts.kind import Problem, ReadoutKind

if TYPE_CHECKING:
    from striate.readouts.solution import Solution


class Factorised(ReadoutKind):
    title = "space-by-channel readout"
    settings = ("link",)
    needs_map = True
    fits_movies = False

    def solve(self, problem: Problem) -> "Solution":
        from striate.readouts.factorised import solve_factorised

        design, shape, train, validation, _, loss, _, device = problem
        return solve_factorised(design, shape, train, validation, loss, device)

    def in_words(self, family: str) -> str:
        return f"a {family.capitalize()} {self.title}, stopped early on validation images"
