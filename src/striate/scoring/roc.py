"""How well a prediction tells the bins with a spike from those without."""

import numpy as np
from scipy.stats import rankdata

from striate.scoring.metrics import ratio


def auc(prediction: np.ndarray, spiked: np.ndarray) -> np.ndarray:
    """The area under the ROC curve, over the last axis but one: (..., bin, neuron). NaN with one class only."""
    hits = spiked.sum(-2)
    ranks = (rankdata(prediction, axis=-2) * spiked).sum(-2)
    return ratio(ranks - hits * (hits + 1) / 2, hits * (spiked.shape[-2] - hits))
