"""The scores. Each gives a numerator and a denominator, as (resample, neuron).

A neuron's score is their ratio, and the population's is the ratio of their sums, since one barely reliable neuron
can swamp a mean of ratios.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.scoring.metrics import Responses

Ratio = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Prediction:
    """A fit's prediction for the test images, and the responses to them under every resample."""

    values: np.ndarray  # (stimulus, neuron)
    responses: Responses
    steady: Responses  # with drift removed

    @cached_property
    def r(self) -> np.ndarray:
        return self.responses.r(self.values)


def r(prediction: Prediction) -> Ratio:
    return prediction.r, np.ones_like(prediction.r)


def feve(prediction: Prediction) -> Ratio:
    return prediction.steady.explained(prediction.values), prediction.steady.explainable


def ccnorm(prediction: Prediction) -> Ratio:
    return prediction.r, prediction.steady.r_ceiling
