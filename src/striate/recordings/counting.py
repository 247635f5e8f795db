"""Spike counts in a window after each onset, for the trials that were recorded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from striate import account
from striate.errors import StriateError, listing, plural
from striate.recordings import clocks
from striate.recordings.columns import combined, refuse_conditions
from striate.recordings.joins import by_column
from striate.recordings.labels import labels_in
from striate.recordings.names import Names, key
from striate.recordings.onsets import onset_times, open_onsets
from striate.recordings.responses import Responses
from striate.recordings.sheets import Sheet
from striate.recordings.spikes import SpikeTrains
from striate.recordings.trials import empty_trials
from striate.study.dataset import DataFile

# How unlikely a silence must be to count as no recording: of all neurons together, and of one alone.
_ALL_AT_ENDS, _ALL_WITHIN, _ONE_AT_ENDS = 0.01, 1e-9, 1e-12


@dataclass(frozen=True)
class Counting:
    window: tuple[float, float]  # from onset + start, inclusive, to onset + end
    may_overlap: bool
    silence_is_real: bool


def count_spikes(
    spikes: SpikeTrains,
    file: DataFile,
    counting: Counting,
    images: Names,
    sessions: np.ndarray | None,
    chosen: np.ndarray,
) -> Responses:
    """`sessions` are the neurons', and `chosen` marks those to count."""
    sheet = open_onsets(file)
    rows, how = by_column(sheet, _image_column(sheet), images)
    onsets = onset_times(sheet)
    timed = np.isfinite(onsets)
    sheet.leave_out(~timed, "trials with no onset")
    rows, onsets = rows[timed], onsets[timed]
    by_image = labels_in(sheet, "image", rows)
    column = sheet.column("session")
    shown_in = sheet.text(column).map(key).to_numpy() if column else np.full(len(sheet), "")
    _check_onsets(sheet, onsets, rows, shown_in, counting)
    held_in = _sessions_of_neurons(spikes, sessions, shown_in, sheet)

    repeat = pd.Series(onsets).groupby([shown_in, rows]).rank().to_numpy(int) - 1
    trials = empty_trials(repeat.max() + 1, images.count, spikes.neurons.count, file.path)
    for session in pd.unique(held_in[chosen]):
        lines = np.flatnonzero(shown_in == session)
        lines, neurons = lines[onsets[lines].argsort()], np.flatnonzero((held_in == session) & chosen)
        counts = _count_session(spikes, neurons, onsets[lines], rows[lines], counting, sheet, session)
        trials[repeat[lines, None], rows[lines, None], neurons] = counts
    return Responses(trials, spikes.neurons, how, np.unique(rows), by_image, spikes.by_neuron)


def _image_column(sheet: Sheet) -> str:
    """In the Allen Institute's tables, `stimulus_name` is the same throughout and `frame` is the image."""
    stated = sheet.file.columns.stimulus
    if not (stated or any(map(sheet.varies, sheet.usual("stimulus")))) and (frame := sheet.column("frame")):
        return frame
    return sheet.required("stimulus")


def _check_onsets(sheet: Sheet, onsets: np.ndarray, rows: np.ndarray, shown_in: np.ndarray, counting: Counting) -> None:
    sessions = combined(shown_in)
    for column in sheet.usual("block")[:1]:
        clocks.refuse_restarts_by(sheet, column, onsets, sessions)
    for session in range(sessions.max() + 1):
        clocks.refuse_restarts(onsets[sessions == session], f"{sheet.path}: the onsets", rows[sessions == session])
    if (doubled := pd.DataFrame({"session": sessions, "onset": onsets}).duplicated().to_numpy()).any():
        raise StriateError(f"{sheet.line(doubled.argmax())}, doubles an earlier onset.")
    refuse_conditions(sheet, combined(sessions, rows), rows)

    gaps = pd.Series(onsets).sort_values().groupby(pd.Series(sessions)).diff().dropna()
    interval, width = gaps.median(), counting.window[1] - counting.window[0]
    if not 1e-3 * 2 * interval < width < (100 if counting.may_overlap else 10) * interval:
        raise StriateError(
            f"The window is {width:g} long, but the onsets in {sheet.path} are typically {interval:g} "
            "apart. Give the window, onsets and spike times in one unit."
        )
    # Onsets jitter by a frame or so, which makes no overlap worth asking about.
    if overlapping := int((gaps < 0.9 * width).sum()):
        share = f"{plural(overlapping, 'trial')} of {len(onsets):,}"
        if overlapping > 0.05 * len(onsets) and not counting.may_overlap:
            raise StriateError(
                f"The window is {width:g} long, so it overlaps the next one in {share} in {sheet.path}, and the same "
                f'spikes would count for several images. Make "window" at most {gaps.quantile(0.05):.3g} long, or add '
                '"overlap: true" to the dataset if that is what you want.'
            )
        account.note(f"the window overlaps the next one in {share}, which therefore share spikes.")


def _sessions_of_neurons(
    spikes: SpikeTrains, sessions: np.ndarray | None, shown_in: np.ndarray, sheet: Sheet
) -> np.ndarray:
    """Each session has a clock of its own, so a neuron is counted only at its own session's onsets."""
    shown = set(shown_in)
    if sessions is None:
        if len(shown) > 1:
            raise StriateError(
                f'{sheet.path} has several sessions. Give each neuron\'s session in "spikes" or "neuron_info"; or, if '
                'all share one clock and the same neurons, list that column under "ignore".'
            )
        return np.full(spikes.neurons.count, shown_in[0])
    held = np.array([key(session) for session in sessions])
    named = set(held) - {""}
    if shown == {""} and len(named) == 1:
        return np.full(len(held), "")
    if missing := sorted(named - shown):
        raise StriateError(
            f'{sheet.path} has no onsets for session "{missing[0]}". It needs a session column with that name.'
        )
    if unused := sorted(shown - named):
        account.note(f"left out of {sheet.place}, as no neuron was recorded in them: the sessions {listing(unused)}.")
    return held


def _count_session(
    spikes: SpikeTrains,
    neurons: np.ndarray,
    onsets: np.ndarray,
    rows: np.ndarray,
    counting: Counting,
    sheet: Sheet,
    session: str,
) -> np.ndarray:
    """(trial, neuron), for onsets in order of time."""
    width, source = counting.window[1] - counting.window[0], spikes.neurons.source
    # Times on a sampling grid fall exactly on a window's edges, where rounding must not decide.
    edges = onsets[:, None] + counting.window - 1e-7 * width
    trains = [spikes.times[neuron] for neuron in neurons]
    counts = np.stack([np.diff(np.searchsorted(times, edges))[:, 0] for times in trains], 1).astype(float)
    pooled = np.sort(np.concatenate(trains))
    clocks.refuse_other_units(pooled, onsets, bool(counts.any()), source, sheet.path)

    where = f" in session {session}" if session else ""
    starts, stops = edges[:, :1] + 2e-7 * width, edges[:, 1:]
    missing = ((stops > spikes.invalid[:, 0]) & (starts < spikes.invalid[:, 1])).any(1)
    _note_missing(missing, where, f"they fall in the invalid_times of {source.name}")
    unobserved = np.zeros(counts.shape, bool)
    for column, neuron in enumerate(neurons if spikes.observed else ()):
        periods = _joined((spikes.observed or [])[neuron])
        period = np.searchsorted(periods[:, 0], starts[:, 0], "right")
        unobserved[:, column] = stops[:, 0] > np.append(-np.inf, periods[:, 1])[period]
    _note_missing_for(unobserved, spikes.neurons.labels[neurons], "they are outside its obs_intervals")

    if not counting.silence_is_real:
        valid = np.flatnonzero(~missing & ~unobserved.all(1))
        lost = np.zeros(len(onsets), bool)
        lost[valid] = clocks.unrecorded(pooled, edges[valid], _ALL_AT_ENDS, _ALL_WITHIN)
        advice = 'If they were recorded, give "spikes" the setting "zeros: real"'
        _note_missing(lost, where, f"{source.name} has no spike at all in or around them. {advice}")
        missing |= lost
        gone = np.zeros(counts.shape, bool)
        for column, times in enumerate(trains):
            valid = np.flatnonzero(~missing & ~unobserved[:, column])
            gone[valid, column] = clocks.unrecorded(times, edges[valid], _ONE_AT_ENDS, 0)
        _note_missing_for(
            gone, spikes.neurons.labels[neurons], f"they are long before its first spike or after its last. {advice}"
        )
        unobserved |= gone
    counts[missing[:, None] | unobserved] = np.nan
    account.fact(
        f"Spikes of {source.name} counted from {counting.window[0]:g} to {counting.window[1]:g} after "
        f"{(~missing).sum():,} of {plural(len(onsets), 'onset')}{where}"
    )
    if offset := clocks.better_offset(trains, edges[:, 0], rows, width):
        account.misaligned(
            f"Repeats agree far better if the window is shifted by {offset.shift:+.3g}{where} (r {offset.after:.2f} "
            f"against {offset.before:.2f}), so check the alignment: there may be a clock offset between the "
            f"spikes of {source.name} and the onsets, or the window may miss the response."
        )
    return counts


def _joined(periods: np.ndarray) -> np.ndarray:
    """In order, and each reaching as far as any that touches it."""
    joined: list[list[float]] = []
    for start, stop in sorted(periods.tolist()):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    return np.reshape(joined, (-1, 2))


def _note_missing(trials: np.ndarray, where: str, why: str) -> None:
    if trials.any():
        account.note(f"{trials.sum():,} of {plural(len(trials), 'trial')}{where} are missing, not silent: {why}.")


def _note_missing_for(trials: np.ndarray, names: np.ndarray, why: str) -> None:
    if counts := {name: count for name, count in zip(names, trials.sum(0), strict=True) if count}:
        account.note(
            f"up to {plural(max(counts.values()), 'trial')} of each of {listing(counts, 20)} are missing, not silent: "
            f"{why}."
        )
