"""The readout with local, smooth weights."""

from typing import TYPE_CHECKING

from striate.readouts.kind import FoldedProblem, ReadoutKind

if TYPE_CHECKING:
    from striate.readouts.field import FieldSolution


class Field(ReadoutKind):
    title = "field readout"
    settings = ("link", "refit")
    fits_movies = False

    def solve_layer(self, problem: FoldedProblem) -> "FieldSolution":
        import numpy as np

        from striate.readouts.field import solve_field

        folds = [fold.rows for fold in problem.folds]
        maps = problem.maps(np.unique(np.concatenate([fold.train for fold in folds])))
        return solve_field(maps, problem.folds[0].trials, folds, problem.loss, bool(self.readout.refit))

    def in_words(self, family: str) -> str:
        link = f", with a Poisson {self.readout.link} link fitted to leave-one-out predictions"
        return (
            "Gaussian-process regression under local, smooth priors on the weights, which were chosen and mixed for "
            "each neuron by their marginal likelihood" + (link if family == "poisson" else "")
        )

    def slowness(self) -> float:
        return 20

    def working_bytes(self, features: int, images: int, neurons: int) -> float:
        kernels, mixtures = 8 * 10**8, min(neurons, 1000) * (10**6 + 200 * images)
        return 2 * features * images + kernels + mixtures + 10**5 * neurons
