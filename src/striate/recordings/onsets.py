"""When each presentation began."""

import numpy as np
import pandas as pd

from striate import account
from striate.errors import StriateError, listing
from striate.recordings import nwb
from striate.recordings.roles import is_behaviour, words
from striate.recordings.sheets import Sheet
from striate.study.dataset import DataFile

_NOT_ONSETS = {"stop", "end", "off", "offset", "offsets", "response", "feedback", "go", "cue"}


def open_onsets(file: DataFile) -> Sheet:
    sheet = nwb.read_presentations(file) if nwb.is_nwb(file.path) else Sheet(file)
    sheet.select()
    return sheet


def onset_times(sheet: Sheet) -> np.ndarray:
    """NaN where there is none. A column of stimulus onsets outranks the one of trials' starts."""
    column = None if sheet.file.columns.time else sheet.find("onset")
    if column is None:
        onsets = sheet.numbers([sheet.required("time")])[:, 0]
        if not sheet.file.columns.time:
            _refuse_other_events(sheet, onsets)
        return onsets
    sheet.claim([column], "the onset")
    onsets = sheet.numbers([column])[:, 0]
    starts = [name for name in sheet.usual("time") if name != column and "start" in name.lower()]
    if not starts:
        return onsets
    begun = sheet.numbers(starts[:1])[:, 0]
    length = pd.Series(np.diff(np.sort(begun))).max()
    if not (np.abs(onsets - begun) > length).any():
        return onsets
    if not ((onsets < 0) | (onsets > pd.Series(np.diff(np.sort(begun))).median())).mean() > 0.05:
        sheet.claim(starts[:1], "the trial's start")
        account.note(f'in {sheet.place}, "{column}" is shorter than a trial, so it is counted from "{starts[0]}".')
        return begun + onsets
    raise StriateError(
        f'{sheet.path}: "{column}" is not within the trials that begin at "{starts[0]}". Say which is on the clock of '
        f'the spikes: {{path: ..., columns: {{time: "{column}"}}}}.'
    )


def _refuse_other_events(sheet: Sheet, starts: np.ndarray) -> None:
    """A time just after each trial's start, under an unusual name, may be when the image came on."""
    length = pd.Series(np.diff(np.sort(starts))).median()
    columns = [c for c in sheet.unclaimed if not (words(c) & _NOT_ONSETS or is_behaviour(c))]
    events = []
    for column in (column for column in columns if column not in sheet.wordy(columns)):
        delays = pd.to_numeric(sheet.cells[column], errors="coerce").to_numpy(float, na_value=np.nan) - starts
        if ((delays > 0) & (delays < length)).mean() > 0.8:
            events.append(column)
    if events:
        raise StriateError(
            f"{sheet.path}: {listing(events)} holds a time within each trial, which may be the image's onset. Say "
            f'which column that is: {{path: ..., columns: {{time: "{events[0]}"}}}}.'
        )
