"""Spike times, from a table, arrays or an NWB file, and their counts in a window after each onset."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from striate.errors import StriateError, reading
from striate.recordings.arrays import ARRAY_SUFFIXES, open_arrays
from striate.recordings.names import Names, key, natural_order
from striate.recordings.responses import Responses, empty_trials, number_neurons
from striate.recordings.sheets import Sheet, choose_variable
from striate.study.dataset import DataFile


@dataclass(frozen=True)
class SpikeTrains:
    neurons: Names
    times: list[np.ndarray]  # each sorted
    by_neuron: dict[str, np.ndarray] = field(default_factory=dict)
    observed: list[np.ndarray] | None = None  # each neuron's (start, stop) periods, if it was not always held


def _is_nwb(path: Path) -> bool:
    return path.suffix.lower() == ".nwb"


def _open_nwb(path: Path) -> Any:
    try:
        from pynwb import NWBHDF5IO
    except ImportError:
        raise StriateError(f"Reading {path} needs pynwb: pip install pynwb") from None
    return NWBHDF5IO(path, "r")


def read_spikes(file: DataFile) -> SpikeTrains:
    if _is_nwb(file.path):
        with reading(file.path, "an NWB file"), _open_nwb(file.path) as io:
            units = io.read().units
            if units is None:
                raise StriateError(f"{file.path} has no units table.")
            return SpikeTrains(
                Names("neuron", file.path, len(units), units.id[:]),
                [np.sort(times) for times in units["spike_times"][:]],
                observed=list(units["obs_intervals"][:]) if "obs_intervals" in units.colnames else None,
            )
    if file.path.suffix.lower() in ARRAY_SUFFIXES:
        return _from_arrays(file)
    sheet = Sheet(file)
    cells, neurons, labels = number_neurons(sheet, sheet.text(sheet.required("neuron")))
    # A blank time lists a neuron that never fired.
    trains = pd.Series(sheet.numbers([sheet.required("time")])[:, 0]).groupby(cells)
    return SpikeTrains(neurons, [np.sort(times.dropna().to_numpy()) for _, times in trains], labels)


def _from_arrays(file: DataFile) -> SpikeTrains:
    """One vector of times for each neuron, named by its variable."""
    arrays = open_arrays(file.path)
    if file.variable:
        arrays = {file.variable: choose_variable(file.path, arrays, file.variable)}
    names = sorted(set(arrays) - set(file.ignore or ()), key=natural_order)
    times = [arrays[name][:].astype(float) for name in names]
    for name, values in zip(names, times, strict=True):
        if (
            values.size not in (0, *values.shape)
            or not np.isfinite(values).all()
            or (np.diff(values.ravel()) < 0).any()
        ):
            raise StriateError(
                f'"{name}" in {file.path} is not one neuron\'s spike times in rising order. Save a vector for each '
                'neuron, and list anything else under "ignore".'
            )
    return SpikeTrains(Names("neuron", file.path, len(names), names), [values.ravel() for values in times])


def read_onsets(file: DataFile) -> Sheet:
    if not _is_nwb(file.path):
        return Sheet(file)
    with reading(file.path, "an NWB file"), _open_nwb(file.path) as io:
        intervals = choose_variable(file.path, dict(io.read().intervals), file.variable, ("trials",))
        return Sheet(file, intervals.to_dataframe(index=True))


def count_spikes(
    spikes: SpikeTrains, file: DataFile, window: tuple[float, float], images: Names, sessions: np.ndarray | None
) -> Responses:
    """Count from onset + start, inclusive, to onset + end. `sessions` are the neurons'."""
    sheet = read_onsets(file)
    rows, how = images.rows(sheet.text(sheet.required("stimulus")), file.path)
    onsets = sheet.numbers([sheet.required("time")])[:, 0]
    column = sheet.column("session")
    shown_in = sheet.text(column).map(key).to_numpy() if column else np.full(len(sheet), "")
    for bad, problem in (
        (~np.isfinite(onsets), "has no onset"),
        (pd.DataFrame({"session": shown_in, "onset": onsets}).duplicated().to_numpy(), "doubles an earlier onset"),
    ):
        if bad.any():
            raise StriateError(f"{file.path}, line {sheet.cells.index[bad.argmax()]}, {problem}.")
    held_in = _sessions_of_neurons(spikes, sessions, shown_in, file.path)
    _check_window(window, onsets, shown_in, file.path)

    repeat = pd.Series(onsets).groupby([shown_in, rows]).rank().to_numpy(int) - 1
    trials = empty_trials(repeat.max() + 1, images.count, spikes.neurons.count, file.path)
    # Times on a sampling grid fall exactly on a window's edges, where rounding must not decide.
    edges = onsets[:, None] + window - 1e-7 * (window[1] - window[0])
    for neuron, times in enumerate(spikes.times):
        held = shown_in == held_in[neuron]
        if spikes.observed is not None:
            start, stop = np.reshape(spikes.observed[neuron], (-1, 2)).T
            held &= ((onsets[:, None] + window[0] >= start) & (edges[:, 1:] <= stop)).any(1)
        trials[repeat[held], rows[held], neuron] = np.diff(np.searchsorted(times, edges[held]))[:, 0]
    _check_clocks(spikes, onsets, trials, file.path)
    return Responses(trials, spikes.neurons, how, spikes.by_neuron)


def _sessions_of_neurons(
    spikes: SpikeTrains, sessions: np.ndarray | None, shown_in: np.ndarray, path: Path
) -> list[str]:
    """Each session has a clock of its own, so a neuron is counted only at its own session's onsets."""
    shown = set(shown_in)
    if sessions is None:
        if len(shown) > 1:
            raise StriateError(
                f'{path} has several sessions. Give each neuron\'s session in "spikes" or "neuron_info".'
            )
        return [shown_in[0]] * spikes.neurons.count
    held = [key(session) for session in sessions]
    if shown == {""} and len(set(held)) == 1:
        return [""] * len(held)
    if missing := sorted(set(held) - shown):
        raise StriateError(
            f'{path} has no onsets for session "{missing[0]}". It needs a session column with that name.'
        )
    return held


def _check_window(window: tuple[float, float], onsets: np.ndarray, shown_in: np.ndarray, path: Path) -> None:
    interval = pd.Series(onsets).sort_values().groupby(pd.Series(shown_in)).diff().median()
    if not 1e-3 * 2 * interval < window[1] - window[0] < 10 * interval:
        raise StriateError(
            f"The window is {window[1] - window[0]:g} long, but the onsets in {path} are typically {interval:g} "
            "apart. Give the window, onsets and spike times in one unit."
        )


def _check_clocks(spikes: SpikeTrains, onsets: np.ndarray, trials: np.ndarray, path: Path) -> None:
    times = np.concatenate([[], *spikes.times])
    span = np.ptp(times) if len(times) else 0
    if not np.nansum(trials) or not 0.1 < span / np.ptp(onsets) < 200:
        found = f"run from {times.min():g} to {times.max():g}" if len(times) else "are empty"
        raise StriateError(
            f"The spike times in {spikes.neurons.source} {found}, but the onsets in {path} run from "
            f"{onsets.min():g} to {onsets.max():g}. They must share one unit and one clock."
        )
