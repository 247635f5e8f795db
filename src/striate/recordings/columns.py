"""What to make of a table's other columns: which are neurons, and which keep its rows from being repeats."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from striate.errors import StriateError, listing
from striate.recordings.roles import USUAL_NAMES, is_behaviour, plain
from striate.recordings.sheets import Sheet
from striate.study.dataset import DataFile

_FEWEST_TO_RISE_BY_CHANCE = 12


def combined(*codes: np.ndarray) -> np.ndarray:
    """A number from 0 for each combination, in order of first appearance."""
    together = pd.factorize(codes[0])[0]
    for more in codes[1:]:
        together = pd.factorize(together * (more.max() + 1) + more)[0]
    return together


def follows(codes: np.ndarray, owners: np.ndarray) -> bool:
    """Whether each owner has one code only."""
    first = np.zeros(owners.max() + 1, int)
    first[owners] = codes
    return bool((first[owners] == codes).all())


def refuse_conditions(sheet: Sheet, slots: np.ndarray, images: np.ndarray) -> None:
    """Rows with the same slot are about to be taken for repeats, which they are not if some condition differs."""
    harmless = {column for role in ("index", "repeat", "block", "response") for column in sheet.usual(role)}
    slots, conditions = combined(slots), []
    for column in sheet.unclaimed:
        if column in harmless or is_behaviour(column) or follows(codes := sheet.codes(column), slots):
            continue
        # A time stamp or a measurement has a new value in each trial; a condition comes back.
        on_other_images = combined(codes, images).max() + 1 > 1.2 * (codes.max() + 1)
        on_other_repeats = combined(codes, slots).max() + 1 < 0.95 * len(sheet)
        if on_other_images or on_other_repeats:
            conditions.append(column)
    if conditions:
        column = conditions[0]
        values = sheet.text(column, blank=True).unique()
        raise StriateError(
            f"{sheet.path}: rows for the same image differ in {listing(conditions, 20)}, so they may not be repeats "
            f'("{column}" has {listing(values, 3)}). Choose some, with {{path: ..., select: {{"{column}": '
            f'"{values[0]}"}}}}; or, if it makes no difference to the response, list it under "ignore". If it tells '
            'neurons apart, add it to "columns: {neuron: [...]}". Time bins must be summed first.'
        )


def neuron_columns(sheet: Sheet) -> tuple[list[str], np.ndarray]:
    """The columns of a wide table that are neurons, and their values."""
    keep = [sheet.named(name) for name in sheet.file.keep or ()]
    others = {column for role in USUAL_NAMES if role != "response" for column in sheet.usual(role)}
    others |= {column for role, stated in sheet.file.columns if stated for column in sheet.candidates(role)}
    columns = [column for column in sheet.unclaimed if column not in others - set(sheet.candidates("response"))]
    columns = without_behaviour(columns, keep)
    if len(wordy := set(sheet.wordy(columns)) - set(keep)) < len(columns):
        columns = [column for column in columns if column not in wordy]
    if not columns:
        raise StriateError(f"{sheet.path} has no column of responses; it has only {listing(sheet.cells)}.")
    if len(columns) > 1 and (named := [c for c in sheet.candidates("response") if c in columns]):
        raise StriateError(
            f'{sheet.path} has a column "{named[0]}" beside {listing(c for c in columns if c != named[0])}. If one of '
            'these names the neuron, say {path: ..., columns: {neuron: NAME}}; list the others under "ignore".'
        )
    values = sheet.numbers(columns)

    rising = (np.diff(values, axis=0) > 0).all(0) & (len(values) > _FEWEST_TO_RISE_BY_CHANCE)
    neurons = ~rising | np.isin(columns, keep) | rising.all()  # the others are clocks and counters
    columns, values = [c for c, is_neuron in zip(columns, neurons, strict=True) if is_neuron], values[:, neurons]
    counts = (np.isnan(values) | ((values >= 0) & (values == np.round(values)))).all(0)
    refuse_odd_ones(columns, counts, sheet.file, keep)
    sheet.claim(columns, "neurons")
    return columns, values


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", plain(name))


def without_behaviour(names: Sequence[str], keep: Sequence[str]) -> list[str]:
    """A name that most of the others share, such as `speed_cell_3`, is a neuron's."""
    patterns = Counter(map(_pattern, names))
    return [n for n in names if n in keep or not is_behaviour(n) or patterns[_pattern(n)] > max(1, len(names) / 2)]


def refuse_odd_ones(names: Sequence[str], counts: np.ndarray, file: DataFile, keep: Sequence[str]) -> None:
    """Ask about a name with no number among numbered ones, and about other values among `counts`."""
    patterns = list(map(_pattern, names))
    numbered = np.array(["#" in pattern for pattern in patterns])
    in_a_series = max(Counter(np.array(patterns)[numbered]).values(), default=0) >= 2
    odd = ~numbered & in_a_series
    if counts.mean() > 0.5:
        odd |= ~np.isin(patterns, np.array(patterns)[counts])
    if numbered.mean() < 0.25:
        odd &= ~counts
    if doubtful := [name for name, is_odd in zip(names, odd, strict=True) if is_odd and name not in keep]:
        usual = [name for name, is_odd in zip(names, odd, strict=True) if not is_odd]
        raise StriateError(
            f"{file.path}: {listing(doubtful, 20)} may not be neurons, being unlike {listing(usual, 3)}. List those "
            'that are under "keep", and the rest under "ignore": {path: ..., ignore: [NAME]}.'
        )
