"""Responses from an array or a table, matched to the images."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from striate.errors import StriateError, listing
from striate.recordings.arrays import Array, read_array
from striate.recordings.names import Names, key, natural_order
from striate.recordings.sheets import USUAL_NAMES, Sheet
from striate.recordings.trials import FEWEST_REPEATED, as_trials
from striate.study.dataset import DataFile

_LAYOUTS = [("image",), ("image", "neuron"), ("repeat", "image", "neuron")]
_LARGEST_ARRAY = 2**31  # trials, counting the missing ones: 17 GB


@dataclass(frozen=True)
class Responses:
    trials: np.ndarray  # (repeat, image, neuron)
    neurons: Names
    matched: str  # how its rows were matched to images
    by_neuron: dict[str, np.ndarray] = field(default_factory=dict)


def from_array(file: DataFile, images: Names) -> Responses:
    stored = read_array(file, ("responses", "response", "counts", "spikecounts"))
    array = stored.arranged(_LAYOUTS)
    trials = as_trials(array[:], str(file.path))
    neurons = Names("neuron", file.path, trials.shape[2], array.labels.get("neuron"))
    if (names := array.labels.get("image")) is not None:
        rows, how = images.rows(names, file.path)
        refuse_doubled(rows, names, file.path)
        return Responses(trials[:, rows.argsort()], neurons, how)
    if stored.axes is None:
        _check_default_axes(array, trials, images)
    return Responses(trials, neurons, in_order(trials.shape[1], file.path, images))


def refuse_doubled(rows: np.ndarray, names: np.ndarray | pd.Series, path: Path) -> None:
    if (twice := pd.Series(rows).duplicated().to_numpy()).any():
        raise StriateError(f"{path} has more than one row for {listing(pd.unique(np.asarray(names)[twice]))}.")


def in_order(count: int, path: Path, images: Names) -> str:
    if count != images.count:
        raise StriateError(f"{path} has {count:,} rows but {images.source} has {images.count:,} {images.kind}s.")
    if images.names is None:
        return "by position"
    return f"by position, with the {images.kind}s in the order {listing(images.names, 3)}"


def _check_default_axes(array: Array, trials: np.ndarray, images: Names) -> None:
    """The documented order is taken only where no other would do as well."""
    repeats, count, neurons = trials.shape
    reverse = list(array.axes or ())[::-1]
    if count != images.count:
        if images.count in array.shape:
            others = [axis for axis in reverse if axis != "image"]
            others.insert(array.shape.index(images.count), "image")
            raise array.ask_for_axes(f"the {images.count:,} images are not on the usual axis", others)
        raise StriateError(
            f"{array.path} has responses to {count:,} images but {images.source} has {images.count:,}. "
            'If the axes of either are in another order, state it with "axes".'
        )
    if array.shape.count(count) > 1:
        raise array.ask_for_axes("more than one axis could be the images", reverse)
    if len(array.shape) == 3:
        # Repeats of one neuron agree with each other better than different neurons do.
        advantage = _agreement(trials[:50, :, :50]) - _agreement(trials[:50, :, :50].T)
        if advantage < -0.05 or (repeats > max(neurons, 20) and not advantage > 0.02):
            raise array.ask_for_axes("its first axis looks more like neurons than like repeats", reverse)


def _agreement(trials: np.ndarray) -> float:
    """The mean correlation, over images, between entries of the first axis."""
    pairs = np.triu_indices(len(trials), 1)
    return pd.Series(np.ravel([pd.DataFrame(cell).corr(min_periods=20).to_numpy()[pairs] for cell in trials.T])).mean()


def from_table(file: DataFile, images: Names) -> Responses:
    """Long (a row a neuron and trial), wide (a column a neuron), or wide with a row a neuron."""
    sheet = Sheet(file)
    stimulus, neuron = sheet.column("stimulus"), sheet.column("neuron")
    if stimulus and neuron:
        return _long(sheet, stimulus, neuron, images)
    roles = [sheet.column(role) for role in USUAL_NAMES if role != "response"]
    extras = [c for c in sheet.cells if c in roles or c == "" or key(c) in USUAL_NAMES["repeat"]]
    columns = [str(column) for column in sheet.cells if column not in extras]
    if not columns:
        raise StriateError(f"{file.path} has no column of responses; it has only {listing(sheet.cells)}.")
    if stimulus is None and neuron is None:
        # A spreadsheet's unnamed first column holds its row labels.
        stimulus = "" if "" in sheet.cells else None
    values = sheet.numbers(columns)

    if neuron:
        rows, how = images.rows(columns, file.path)
        refuse_doubled(rows, np.array(columns), file.path)
        row, column = np.divmod(np.arange(values.size), len(columns))
        return assemble(sheet, row, rows[column], sheet.text(neuron), values.ravel(), images, how)
    if stimulus is None:
        _refuse_counters(sheet, columns, values)
        how, rows = in_order(len(sheet), file.path, images), np.arange(len(sheet))
    else:
        rows, how = images.rows(sheet.text(stimulus), file.path)
    repeat = _repeat_numbers(sheet, np.arange(len(sheet)), rows, rows, values, images)
    trials = empty_trials(repeat.max() + 1, images.count, len(columns), file.path)
    trials[repeat, rows] = values
    neurons = Names("neuron", file.path, len(columns), columns if sheet.has_header else None)
    return Responses(as_trials(trials, str(file.path)), neurons, how)


def _refuse_counters(sheet: Sheet, columns: list[str], values: np.ndarray) -> None:
    """A column of image numbers under an unusual name must not be fitted as a neuron."""
    for name, column in zip(columns, values.T, strict=True):
        if len(column) > 5 and (np.diff(np.sort(column)) == 1).all():
            raise StriateError(
                f'{sheet.path}: column "{name}" numbers the rows. If these are the images\' numbers, say '
                f'{{path: ..., columns: {{stimulus: "{name}"}}}}; if not, list it under "ignore".'
            )


def _long(sheet: Sheet, stimulus: str, neuron: str, images: Names) -> Responses:
    rows, how = images.rows(sheet.text(stimulus), sheet.path)
    values = sheet.numbers([sheet.required("response")])[:, 0]
    responses = assemble(sheet, np.arange(len(sheet)), rows, sheet.text(neuron), values, images, how)
    observed = values[np.isfinite(values)]
    if len(sheet) < responses.trials.size and observed.min(initial=2) == 1 and (observed == 1).mean() > 0.1:
        raise StriateError(
            f"{sheet.path} has counts of 1 but none of 0, and some trials have no row. A missing row would be "
            "read as no trial: add the rows whose count is 0."
        )
    return responses


def number_neurons(sheet: Sheet, names: pd.Series) -> tuple[np.ndarray, Names, dict[str, np.ndarray]]:
    """Each row's neuron, in the natural order of their names, and any labels that the rows give them."""
    codes, spellings = pd.factorize(names)
    distinct = sorted({key(name): name for name in spellings[::-1]}.values(), key=natural_order)
    number = {key(name): place for place, name in enumerate(distinct)}
    cells = np.array([number[key(name)] for name in spellings])[codes]
    labels = {}
    for role in ("session", "subject"):
        if column := sheet.column(role):
            values = sheet.text(column).groupby(cells)
            if (several := values.unique().map(lambda each: len(set(map(key, each)))) > 1).any():
                raise StriateError(
                    f'{sheet.path} has neuron "{distinct[several.idxmax()]}" in more than one {role}. If these '
                    f'are different neurons, give each its own name; if one, list "{column}" under "ignore".'
                )
            labels[role] = values.first().to_numpy(str)
    return cells, Names("neuron", sheet.path, len(distinct), distinct), labels


def assemble(
    sheet: Sheet, line: np.ndarray, rows: np.ndarray, names: pd.Series, values: np.ndarray, images: Names, how: str
) -> Responses:
    """From one entry a trial: its line of the sheet, its image's row and its value. `names` are by line."""
    cells, neurons, labels = number_neurons(sheet, names)
    cells = cells[line]
    repeat = _repeat_numbers(sheet, line, rows, rows * neurons.count + cells, values, images)
    trials = empty_trials(repeat.max() + 1, images.count, neurons.count, sheet.path)
    trials[repeat, rows, cells] = values
    return Responses(as_trials(trials, str(sheet.path)), neurons, how, labels)


def _repeat_numbers(
    sheet: Sheet, line: np.ndarray, rows: np.ndarray, slot: np.ndarray, values: np.ndarray, images: Names
) -> np.ndarray:
    """Entries with the same `slot` are repeats. Refuses rows that were doubled by mistake."""
    in_order_seen = pd.Series(slot).groupby(slot).cumcount().to_numpy()
    again = in_order_seen > 0
    if column := sheet.column("repeat"):
        labels = sheet.text(column)
        if session := sheet.column("session"):
            labels = sheet.text(session) + "/" + labels
        codes, distinct = pd.factorize(labels)
        rank = np.argsort(sorted(range(len(distinct)), key=lambda code: natural_order(distinct[code])))[codes][line]
        doubled = pd.Series(slot * len(distinct) + rank).duplicated().to_numpy()
        # Labels such as trial numbers give only an order, not a place among the repeats.
        compact = len(distinct) <= in_order_seen.max() + 1
        repeat = rank if compact else pd.Series(rank).groupby(slot).rank("first").to_numpy(int) - 1
    else:
        copies = pd.DataFrame(values).assign(slot=slot).duplicated().to_numpy()
        mistaken = len(np.unique(rows[again])) < FEWEST_REPEATED or copies[again].all()
        doubled, repeat = again & mistaken, in_order_seen
    for entry in np.flatnonzero(doubled)[:1]:
        name = rows[entry] if images.names is None else images.names[rows[entry]]
        raise StriateError(
            f'{sheet.path}, line {sheet.cells.index[line[entry]]}, doubles an earlier row for image "{name}". '
            'Remove it; if it is another trial, give it its own number in a "repeat" column.'
        )
    return repeat


def empty_trials(repeats: int, images: int, neurons: int, path: Path) -> np.ndarray:
    if repeats * images * neurons > _LARGEST_ARRAY:
        raise StriateError(
            f"{path} has up to {repeats:,} repeats of {images:,} images for {neurons:,} neurons, which needs "
            f"{8e-9 * repeats * images * neurons:,.0f} GB; the limit is {8e-9 * _LARGEST_ARRAY:.0f} GB. "
            "Leave out the most repeated image (a blank screen?), or split the neurons between studies."
        )
    return np.full((repeats, images, neurons), np.nan)
