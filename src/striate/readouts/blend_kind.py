"""The mean of the field readout's weights and the lasso's.

A neuron may be nearly one unit of a hand-built model, which only the lasso finds in few images; or it may not be.
"""

from typing import TYPE_CHECKING

from striate.readouts.field_kind import Field
from striate.readouts.kind import FoldedProblem
from striate.readouts.lasso_kind import Lasso

if TYPE_CHECKING:
    from striate.readouts.field import FieldSolution


class Blend(Field):
    title = "blend of the field readout and the lasso"

    def solve_layer(self, problem: FoldedProblem) -> "FieldSolution":
        import numpy as np

        from striate.readouts.losses import drives_for, rate

        field, lasso = super().solve_layer(problem), Lasso(self.readout).solve_layer(problem)
        drive = (drives_for(field.prediction, problem.loss) + drives_for(lasso.prediction, problem.loss)) / 2
        return field._replace(
            coef=field.coef.plus(lasso.coef).times(0.5),
            prediction=rate(drive, problem.loss),
            intercept=(field.intercept + lasso.intercept) / 2,
            status=np.where(lasso.status == "not_converged", lasso.status, field.status),
        )

    def in_words(self, family: str) -> str:
        return f"the mean of the weights of {Lasso(self.readout).in_words(family)} and of {super().in_words(family)}"

    def slowness(self) -> float:
        return super().slowness() + Lasso(self.readout).slowness()
