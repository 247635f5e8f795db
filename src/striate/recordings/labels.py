"""Optional tables about each image or each neuron."""

import numpy as np
import pandas as pd

from striate.errors import StriateError, listing
from striate.recordings.names import Names, key
from striate.recordings.responses import in_order, refuse_doubled
from striate.recordings.sheets import Sheet
from striate.study.dataset import DataFile

IMAGE_LABELS = ("family", "image_type", "split")
NEURON_LABELS = ("session", "subject", "layer", "depth")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_labels(file: DataFile, things: Names) -> tuple[Names, dict[str, np.ndarray]]:
    """The labels in the order of `things`. If those had no names, the table's rows name them in order."""
    sheet = Sheet(file)
    role, roles = ("stimulus", IMAGE_LABELS) if things.kind == "image" else ("neuron", NEURON_LABELS)
    order = np.arange(things.count)
    if column := sheet.column(role):
        names = sheet.text(column)
        numbers = names.map(key)
        counts_rows = numbers.str.isdigit().all() and numbers.astype(float).max() <= things.count
        if things.names is None and not counts_rows:
            in_order(len(sheet), file.path, things)
            things = Names(things.kind, file.path, things.count, names.to_numpy())
        else:
            rows, _ = things.rows(names, file.path)
            refuse_doubled(rows, names, file.path)
            order = rows.argsort()
    elif things.names is not None:
        sheet.required(role)
    else:
        in_order(len(sheet), file.path, things)

    columns = {label: found for label in roles if (found := sheet.column(label))}
    if not columns and (unused := [name for name in sheet.cells if name not in (column, "")]):
        raise StriateError(
            f"{file.path} has none of the columns {listing(roles)}; it has {listing(unused)}. Say what they are, "
            f'as in {{path: ..., columns: {{{roles[0]}: NAME}}}}, or list them under "ignore".'
        )
    return things, {label: _values(sheet, label, found)[order] for label, found in columns.items()}


def _values(sheet: Sheet, label: str, column: str) -> np.ndarray:
    if label == "depth":
        return sheet.numbers([column])[:, 0]
    values = sheet.text(column, blank=label in ("family", "image_type", "layer"))
    keys = values.map(key)
    if label == "split":
        if (unknown := ~keys.isin(_SPLITS)).any():
            raise StriateError(
                f'{sheet.path}, line {unknown.idxmax()}: the split "{values[unknown.idxmax()]}" is not train, '
                "validation or test."
            )
        return keys.map(_SPLITS).to_numpy(str)
    # "Monkey A" and "monkey a" are one label, spelt as it first was.
    values = values.groupby(keys).transform("first")
    if label == "family":  # an image with none is a family of its own
        values = values.mask(values == "", pd.Series([f"line {line}" for line in values.index], values.index))
    return values.to_numpy(str)
