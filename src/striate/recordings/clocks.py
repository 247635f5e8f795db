"""Whether spikes and onsets are on one clock that runs on, and when that clock was recording."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from striate.errors import StriateError
from striate.recordings.sheets import Sheet

_SHORTEST_RUN = 20
_MOST_NEURONS, _MOST_PAIRS, _MOST_OFFSETS = 16, 600, 2000  # that the search for an offset tries


def refuse_restarts(times: np.ndarray, what: str, images: np.ndarray | None = None) -> None:
    """Long rising runs that each go back over the one before. A table sorted by image has such runs too."""
    if len(times) < 2 * _SHORTEST_RUN:
        return
    falls = np.flatnonzero(np.diff(times) < -0.2 * np.ptp(times)) + 1
    if images is not None and (np.diff(images) == 0).mean() > 0.5:
        return
    runs = np.split(times, falls)
    if not 0 < len(falls) < len(times) / _SHORTEST_RUN or (np.diff(times) < 0).mean() > 0.45 + (len(falls) < 5):
        return
    for line, earlier, later in zip(falls, runs, runs[1:], strict=False):
        shared = min(earlier.max(), later.max()) - max(earlier.min(), later.min())
        if min(len(earlier), len(later)) >= _SHORTEST_RUN / 2 and shared > 0.5 * min(np.ptp(earlier), np.ptp(later)):
            raise StriateError(
                f"{what} go back from {times[line - 1]:g} to {times[line]:g}, as if the clock had started again. Put "
                'all times on one clock, or give each stretch its own "session". If there is only one clock, sort '
                "the rows by time."
            )


def refuse_restarts_by(sheet: Sheet, column: str, times: np.ndarray, sessions: np.ndarray) -> None:
    """Times counted from the start of each trial or block, so that each covers most of the same stretch."""
    spans = pd.Series(times).groupby([sessions, sheet.codes(column)]).agg(["min", "max"]).dropna()
    for _, own in spans.groupby(level=0):
        extent = own["max"].max() - own["min"].min()
        if len(own) > 1 and (own["max"] - own["min"]).median() > 0.5 * extent:
            raise StriateError(
                f'{sheet.path}: the times cover the same stretch in each "{column}", as if the clock started again in '
                f'each. Put all times on one clock; or, if they are, list "{column}" under "ignore".'
            )


def refuse_other_units(times: np.ndarray, onsets: np.ndarray, any_counted: bool, spikes: Path, trials: Path) -> None:
    span = np.ptp(times) if len(times) else 0
    if not any_counted or not 0.1 * np.ptp(onsets) < span < 200 * np.ptp(onsets):
        found = f"run from {times.min():g} to {times.max():g}" if len(times) else "are empty"
        raise StriateError(
            f"The spike times in {spikes} {found}, but the onsets in {trials} run from "
            f"{onsets.min():g} to {onsets.max():g}. They must share one unit and one clock."
        )


def unrecorded(times: np.ndarray, edges: np.ndarray, at_ends: float, within: float) -> np.ndarray:
    """The trials in silences, between trials too, that are less likely than these chances. `edges` are in order."""
    if len(edges) < 2:
        return np.zeros(len(edges), bool)
    starts, stops = edges.T
    pause = np.median(np.diff(starts))
    until = np.maximum(stops, np.minimum(np.append(starts[1:], np.inf), starts + 2 * pause))
    silent = np.searchsorted(times, until) == np.searchsorted(times, starts)
    missing = np.zeros(len(starts), bool)
    if silent.all() or not silent.any():
        return missing
    chance = ((silent[1:] & ~silent[:-1]).sum() + 1) / ((~silent[:-1]).sum() + 2)
    changes = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
    # Silences may last longer than their rarity suggests, as when a neuron fires in bouts.
    lengths = np.diff(changes)[:, 0]
    if len(lengths) > 10:
        chance = max(chance, 1 - 1 / np.sort(lengths)[:-5].mean())
    for first, end in changes:
        outside = stops[first] > times[-1] or starts[end - 1] < times[0]
        if chance ** (end - first) < (at_ends if outside else within):
            # The recording may have stopped, or begun again, part of the way through a neighbouring trial.
            before, after = np.r_[-np.inf, times, np.inf][np.searchsorted(times, starts[first]) + np.arange(2)]
            missing |= (stops > before) & (starts < after)
    return missing


def better_offset(
    trains: Sequence[np.ndarray], starts: np.ndarray, images: np.ndarray, width: float
) -> tuple[float, float, float] | None:
    """A shift of the windows under which repeats agree far better, with their correlation without it and with it."""
    order = np.argsort(images, kind="stable")
    pairs = np.stack([order[:-1], order[1:]])[:, np.diff(images[order]) == 0]
    pairs = pairs[:, :: max(1, pairs.shape[1] // _MOST_PAIRS)]
    trains = [times for times in trains if len(times)]
    if pairs.shape[1] < 30 or not trains:
        return None
    trains = trains[:: max(1, len(trains) // _MOST_NEURONS)]

    def agreement(offsets: np.ndarray) -> np.ndarray:
        total = np.zeros(len(offsets))
        for times in trains:
            windows = starts[pairs][..., None] + offsets
            counts = np.searchsorted(times, windows + width) - np.searchsorted(times, windows)
            # Windows beyond the recording would agree merely by being empty.
            inside = ((windows + width > times[0]) & (windows < times[-1])).all(0)
            centred = (counts - (counts * inside).sum(1, keepdims=True) / np.maximum(inside.sum(0), 1)) * inside
            scale = np.sqrt((centred**2).sum(1).prod(0))
            total += centred.prod(0).sum(0) / np.where(scale > 0, scale, np.inf) * inside.mean(0)
        return total / len(trains)

    error = 1 / np.sqrt(pairs.shape[1] * min(len(trains), 4))
    near = np.arange(-10, 11) * width / 2
    found = agreement(near)
    here = found[len(near) // 2]
    if here - np.median(found) < 5 * error and found.max() < 2 * max(here, 5 * error) and here < 0.2:
        first, last = min(times[0] for times in trains), max(times[-1] for times in trains)
        steps = np.arange(-_MOST_OFFSETS // 4, _MOST_OFFSETS // 4) * width
        ends = [steps[len(steps) // 4 : -len(steps) // 4] + gap for gap in (first - starts.min(), last - starts.max())]
        near = np.unique(np.round(np.concatenate([steps, *ends]) / width)) * width
        found = agreement(near)
    best = near[found.argmax()] + np.linspace(-0.5, 0.5, 11) * width
    finer = agreement(best)
    if finer.max() > max(3 * here, here + 6 * error):
        return float(best[finer.argmax()]), float(here), float(finer.max())
    return None
