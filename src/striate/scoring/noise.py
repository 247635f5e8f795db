"""What can spoil a neuron's noise ceiling: drift from repeat to repeat, and a lack of any signal."""

from typing import NamedTuple

import numpy as np
from scipy import special

from striate.recordings.trials import FEWEST_REPEATED
from striate.scoring.metrics import Responses, ratio

_DRIFT_ALPHA = 1e-3
_LARGEST_BIAS = 0.05  # in the explainable variance, from a change of gain that removing offsets leaves behind
_SURE_GAIN = 10  # that bias times the images; chance gives under 1
_SWEEPS = 20


class Drift(NamedTuple):
    offsets: np.ndarray  # (repeat, 1, neuron): how far each repeat lies above the others; 0 where none is shown to
    too_large: np.ndarray  # by neuron: its gain changes so much that its noise cannot be told


def find_drift(trials: np.ndarray) -> Drift:
    """A shift that a whole repeat shares would count as noise, though it averages out of the mean in full."""
    repeats, _, neurons = trials.shape
    seen = np.isfinite(trials)
    repeated = seen.sum(0) > 1
    used = np.flatnonzero(repeated.any(1))
    seen, values = (seen & repeated)[:, used], np.nan_to_num(trials[:, used])
    per_repeat, per_image = seen.sum(1, keepdims=True), np.maximum(seen.sum(0), 1)
    offsets = np.zeros((repeats, 1, neurons))
    if not len(used):
        return Drift(offsets, np.zeros(neurons, bool))

    def residuals() -> np.ndarray:
        steady = (values - offsets) * seen
        return (steady - steady.sum(0) / per_image) * seen

    left = residuals()
    before = (left**2).sum((0, 1))
    measured = per_repeat >= FEWEST_REPEATED
    for _ in range(_SWEEPS):  # one is enough unless trials are missing
        step = left.sum(1, keepdims=True) / np.maximum(per_repeat, 1) * measured
        offsets += step
        left = residuals()
        if ((step**2 * per_repeat).sum((0, 1)) <= 1e-5 * before).all():
            break
    after = (left**2).sum((0, 1))
    gained = np.maximum(measured.sum((0, 1)) - 1, 0)
    remaining = seen.sum((0, 1)) - repeated.sum(0) - gained
    statistic = ratio(ratio(before - after, gained), ratio(after, remaining))
    drifts = special.fdtrc(gained, remaining, statistic) < _DRIFT_ALPHA / neurons
    # What is too slight to show in each neuron may still be plain in all, and would bias their sum.
    tested = np.isfinite(statistic) & ~drifts
    if tested.any():
        pooled = np.average(statistic[tested], weights=gained[tested])
        if pooled > 2 and special.chdtrc(gained[tested].sum(), pooled * gained[tested].sum()) < _DRIFT_ALPHA:
            drifts |= tested

    # Among counts and rates a shift is taken for a change of gain, which is the worse case.
    weights = per_repeat / np.maximum(per_repeat.sum(0), 1)
    means = (values * seen).sum(1, keepdims=True) / np.maximum(per_repeat, 1)
    spreads = (np.abs(values - means) * seen).sum(1, keepdims=True) / np.maximum(per_repeat, 1)
    sizes = np.where((values >= 0).all((0, 1)), (weights * means).sum(0) + offsets, spreads)
    gains = np.nan_to_num(ratio(sizes, (weights * sizes).sum(0)), nan=1)
    typical_repeats = ratio(seen.sum((0, 1)), repeated.sum(0))
    bias = ratio((weights * measured * (gains - 1) ** 2).sum((0, 1)), typical_repeats - 1)
    # Responses around zero can change their gain with no shift at all.
    rescaled = (values < 0).any((0, 1)) & (bias * repeated.sum(0) > _SURE_GAIN)
    return Drift(offsets * drifts, (drifts | rescaled) & (bias > _LARGEST_BIAS))


def signal_p(responses: Responses) -> np.ndarray:
    """For each neuron, the p-value against all images' giving it the same mean response. NaN without repeats."""
    images, trials = (responses.counts > 0).sum(0), responses.counts.sum(0)
    between = responses.variance * (trials - 1) - responses.within.sum(0)
    within = np.maximum(responses.within.sum(0), 1e-12 * between)
    statistic = ratio(ratio(between, images - 1), ratio(within, trials - images))
    return np.where(np.isfinite(responses.noise), special.fdtrc(images - 1, trials - images, statistic.clip(0)), np.nan)
