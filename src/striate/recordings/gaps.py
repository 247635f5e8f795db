"""Trials that are not what they seem: a code for "no trial", zeros that only pad, and zeros that were left out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from striate import account
from striate.errors import StriateError, plural
from striate.recordings.trials import as_trials
from striate.study.dataset import DataFile

_USUAL_CODES = (99, 255, 999, 9999, 32767, 32768, 65535, 99999, 999999)
_BY_CHANCE = np.log(1e-9)  # a pattern of zeros less likely than this was put there


def settle_gaps(
    values: np.ndarray, file: DataFile, sessions: np.ndarray | None = None, long: bool = False
) -> np.ndarray:
    """Trials with NaN exactly where there was none. `long` is for a table with a row for each value."""
    if file.missing:
        coded = np.isin(values, np.array(file.missing, values.dtype if values.dtype.kind == "f" else float))
        values = np.where(coded, np.nan, values)
    trials = as_trials(values, str(file.path))
    if file.missing is None:
        _refuse_codes(trials, file)

    sessions = np.zeros(trials.shape[2]) if sessions is None else sessions
    groups = [np.flatnonzero(sessions == session) for session in pd.unique(sessions)]
    if file.absent == "zero":
        _restore_zeros(trials, groups, file)
    elif file.absent is None:
        _refuse_omitted_zeros(trials, groups, file, long)
    if file.zeros != "real" and file.absent != "zero":
        _remove_padding(trials, file)
    if file.missing:
        coded = coded.reshape(trials.shape)
        trials[coded] = np.nan
        account.note(f'left out of {file.path.name}, as listed under "missing": {plural(coded.sum(), "value")}.')
    return trials


def _refuse_codes(trials: np.ndarray, file: DataFile) -> None:
    values, counts = np.unique(trials[np.isfinite(trials)], return_counts=True)
    if len(values) < 3:
        return
    suspects = []
    for end, rest in ((0, values[1:]), (-1, values[:-1])):
        far = np.abs(rest - values[end]).min() > np.ptp(rest) * (1 if abs(values[end]) in _USUAL_CODES else 10)
        suspects.append(
            (values[end], far and counts.sum() > 30 and (counts[end] > 1 or abs(values[end]) in _USUAL_CODES))
        )
    # The one negative value among counts or rates, or a whole one that recurs among measurements that never do.
    negative = values < 0
    suspects.append((values[0], negative.sum() == 1 and values[0] == round(values[0]) and counts.sum() > 30))
    if negative.sum() > 20:
        commonest, second = np.argsort(-counts[negative])[:2]
        suspects.append(
            (
                values[commonest],
                values[commonest] % 1 == 0 and counts[commonest] > 5 * counts[second] and np.median(counts) < 3,
            )
        )
    for value in (value for value, is_suspect in suspects if is_suspect):
        raise StriateError(
            f"{file.path} holds {value:g} in {plural(counts[values == value][0], 'place')}, and it is unlike the other "
            f'values. If it means "no trial", say {{path: ..., missing: {value:g}}}; if it is a response, '
            "say {path: ..., missing: []}."
        )


def _refuse_omitted_zeros(trials: np.ndarray, groups: list[np.ndarray], file: DataFile, long: bool) -> None:
    seen = np.isfinite(trials)
    if seen.all() or not seen.any() or np.nanmin(trials) <= 0:
        return
    values = trials[seen]
    # Counts, or rates made from them, come in steps; here the lowest step is one above zero.
    smallest = np.fmin.reduce(trials, (0, 1))
    steps = (trials / smallest)[seen]
    lowest, next_lowest, between = steps == 1, np.abs(steps - 2) < 0.1, (steps > 1) & (steps < 1.9)
    stepped = lowest.sum() > max(trials.shape[2], 0.01 * len(values)) and next_lowest.any() and not between.any()
    stepped |= values.min() == 1 and (values == 1).mean() > 0.1
    could_have = sum(seen[..., group].any(2).sum() * len(group) for group in groups)
    if stepped or (long and len(values) < 0.95 * could_have and values.min() < values.std() / 2):
        raise StriateError(
            f"{file.path} has responses as low as {values.min():g} but none of 0, and some trials have no value. If "
            "those were 0, say {path: ..., absent: zero} or add the rows whose count is 0; if they were not "
            "recorded, say {path: ..., absent: missing}."
        )


def _restore_zeros(trials: np.ndarray, groups: list[np.ndarray], file: DataFile) -> None:
    """A trial in which no neuron responded left no trace. It is restored if silence can account for all such."""
    restored = traceless = 0
    for group in groups:
        own = trials[..., group]
        seen = np.isfinite(own)
        traced = seen.any(2)
        possible = traced.any(1)[:, None] & (traced.any(0) | (len(groups) == 1))
        silent = np.prod(1 - seen[possible].mean(0))
        took_place = possible if 1 - traced[possible].mean() <= 3 * silent + 0.02 else traced
        zeros = took_place[..., None] & ~seen
        trials[..., group] = np.where(zeros, 0, own)
        restored, traceless = restored + zeros.sum(), traceless + (took_place & ~traced).sum()
    account.note(
        f"{plural(restored, 'value')} absent from {file.path.name} are taken for 0, with "
        f"{plural(traceless, 'trial')} in which no neuron has one."
    )


def _remove_padding(trials: np.ndarray, file: DataFile) -> None:
    if not (trials == 0).any():
        return
    real = "If they are responses, say {path: ..., zeros: real}."
    for what, padding in _padding(trials):
        if padding.any() and file.zeros is None:
            raise StriateError(
                f'{file.path} has {what}. If those zeros mean "no trial", say {{path: ..., zeros: padding}}. {real}'
            )
        if padding.any():
            trials[padding] = np.nan
            account.note(f"left out of {file.path.name}, as padding: {plural(padding.sum(), 'value')}, in {what}.")
    if _last_repeat_is_padded(trials):
        raise StriateError(
            f"{file.path} has far more zeros in its last repeat than in its first, though its other values are as "
            f"large. If zeros fill up where there were fewer trials, put NaN in their place. {real}"
        )


def _padding(trials: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind, with a mask of the trials. Each is looked for once those before it are gone."""
    seen, active = np.isfinite(trials), np.abs(trials) > 0
    share = active.sum((0, 1)) / (seen.sum((0, 1)) + 1)
    empty = ~active.any(1) & (seen.sum(1) * np.log1p(-share) < _BY_CHANCE)
    empty |= (~active.any((1, 2)) & (seen.sum(1) @ np.log1p(-share) < _BY_CHANCE))[:, None]
    yield "whole repeats in which a neuron that is otherwise active gives only 0", seen & empty[:, None]

    seen = np.isfinite(trials)
    yield "long runs of images to which a neuron that is otherwise active gives only 0", seen & _long_runs(seen, active)

    seen = np.isfinite(trials)
    taken, responding = seen.any(2), active.sum(2)
    silent = taken & (responding == 0)
    others = (responding / np.maximum(seen.sum(2), 1))[responding > 0]
    # Neurons do fall silent together, but then there are also trials in which only a few respond.
    by_chance = np.log1p(-active.sum((0, 1)) / (seen.sum((0, 1)) + 1)).sum() + np.log(taken.sum())
    apart = len(others) and np.quantile(others, 0.002) > np.median(others) / 3 and by_chance < _BY_CHANCE / 2
    trailing = np.logical_and.accumulate((responding == 0)[::-1])[::-1] & silent & (responding[0] > 0)
    first, last = silent[0].sum(), trailing[-1].sum()
    crowded = last > 10 * (first + 1) and _last_repeat_is_padded(trials)
    yield (
        "trials in which every neuron gives 0, more than chance allows",
        seen & (silent if apart else trailing & crowded)[..., None],
    )


def _long_runs(seen: np.ndarray, active: np.ndarray) -> np.ndarray:
    """(image, neuron). As where sessions saw different images, and zeros fill the rest of the matrix."""
    shown, responds = seen.max(0), active.max(0)
    runs = np.zeros_like(shown)
    shortest = max(30, len(shown) // 10)
    for neuron in np.flatnonzero((shown & ~responds).sum(0) >= shortest):
        rows = np.flatnonzero(shown[:, neuron])
        quiet = ~responds[rows, neuron]
        number = np.cumsum(~quiet)
        long = quiet & (np.bincount(number, quiet)[number] >= shortest)
        runs[rows, neuron] = long & ((~long).sum() >= 20 and quiet[~long].mean() < 0.5)
    return runs


def _last_repeat_is_padded(trials: np.ndarray) -> bool:
    """A falling gain makes more zeros too, but then the other values fall with it."""
    both = np.isfinite(trials[0]) & np.isfinite(trials[-1])
    first, last = (np.abs(values[both & (values != 0)]) for values in (trials[0], trials[-1]))
    if len(last) < 20 or len(first) - len(last) < max(0.1 * len(first), 6 * np.sqrt(len(first))):
        return False
    floor = min(first.min(), last.min())
    return bool(last.mean() - floor > (first.mean() - floor) * (1 + len(last) / len(first)) / 2)
