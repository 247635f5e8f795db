"""One fold of a field readout: from its mixture of fields to its predictions."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from striate.fields.lattice import Field
from striate.fields.process import Observed, posterior
from striate.fields.search import Mixture
from striate.readouts.losses import GAUSSIAN, POISSON_ELU, Targets, drive_for, evaluate, rate
from striate.readouts.solution import NeuronFit
from striate.recordings.cohorts import Fold

_STRETCHES = 0.25, 4.0  # the least and most by which the link may stretch the linear prediction


class FoldFit:
    """It has one stage, or with a refit two. The first predicts validation images; the last tests, and is stored."""

    def __init__(self, rows: Fold, trials: np.ndarray, mixture: Mixture, loss: int, refit: bool) -> None:
        self.rows, self.mixture, self.loss, observed = rows, mixture, loss, Observed.from_trials(trials)
        constants = NeuronFit.constants(Targets.from_trials(trials[:, rows.train]), loss)
        self.status = np.array([each.status for each in constants], "U13")
        self._constant, self._usable = np.array([each.intercept for each in constants]), self.status == "ok"

        self.learnt = rows.for_refit().train if refit else rows.train
        self._stages = [last := observed.of(self.learnt)]
        if len(self.learnt) > len(rows.train):
            is_training = np.arange(len(self.learnt))[:, None] < len(rows.train)
            self._stages.insert(0, last._replace(precision=last.precision * is_training))
        self.linear = np.zeros((len(self._stages), *observed.response.shape))  # each field adds its part

        # The drive is gain * (linear prediction - mean) + offset.
        self._mean = self._stages[0].mean_of(self._stages[0].response)
        self.gain, self._offset = np.ones_like(self._mean), self._mean.copy()
        for n in np.flatnonzero(self._usable) if loss != GAUSSIAN else ():
            response, precision = (each[mixture.images, n] for each in observed)
            self.gain[n], self._offset[n] = _link(mixture.left_out[:, n], response, precision, self._mean[n], loss)

    def neurons_of(self, field: Field) -> np.ndarray:
        return np.flatnonzero(self._usable * self.mixture.shares.get(field, 0))

    def solve(self, field: Field, kernel_times: Callable) -> tuple[np.ndarray, np.ndarray]:
        """The field's share of each image's weight, as (stage, learnt image, its neuron), and who converged."""
        neurons, count = self.neurons_of(field), len(self._stages)
        responses, precisions = zip(*(stage.of(slice(None), neurons) for stage in self._stages), strict=True)
        penalty, share = (
            np.tile(each[field][neurons], count) for each in (self.mixture.penalties, self.mixture.shares)
        )
        dual, converged = posterior(kernel_times, Observed(np.hstack(responses), np.hstack(precisions)), penalty)
        return np.array(np.hsplit(dual * share, count)), np.asarray(converged.reshape(count, -1).all(0))

    def intercept(self, stage: int = -1) -> np.ndarray:
        observed, linear = self._stages[stage], self.linear[stage, self.learnt]
        level = observed.mean_of(observed.response - linear)
        return np.where(self._usable, self.gain * (level - self._mean) + self._offset, self._constant)

    def prediction(self) -> np.ndarray:
        """(held-out image, neuron)."""
        stages = (0, self.rows.validation), (-1, self.rows.test)
        return rate(
            np.concatenate([self.intercept(n) + self.gain * self.linear[n, rows] for n, rows in stages]), self.loss
        )

    def penalty(self) -> np.ndarray:
        """Under each neuron's best field."""
        shares, penalties = (np.array(list(each.values())) for each in (self.mixture.shares, self.mixture.penalties))
        return np.where(self._usable, penalties[shares.argmax(0), range(len(self.status))], np.nan)


def _link(
    left_out: np.ndarray, response: np.ndarray, precision: np.ndarray, mean: float, loss: int
) -> tuple[float, float]:
    """The gain and offset that turn a linear prediction into a drive: the best for images that it had not seen."""
    slope, offset = 1 / (min(mean, 1) if loss == POISSON_ELU else mean), drive_for(mean, loss)
    spread = slope * left_out[precision > 0].std() if precision.any() else 0
    if not spread:
        return slope, offset

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        drive = values[0] * slope * left_out + offset + values[1] * spread
        value, slopes, _ = evaluate(drive, response, precision, loss)
        return value, np.array([slope * slopes @ left_out, spread * slopes.sum()])

    stretch, shift = minimize(objective, [1, 0], jac=True, method="L-BFGS-B", bounds=[_STRETCHES, (None, None)]).x
    return stretch * slope, offset + shift * spread
