"""Tables as people save them: CSV, TSV, Excel and Parquet."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from striate.errors import StriateError, listing, reading, suggestion
from striate.recordings.numbers import MISSING, parse_numbers
from striate.study.dataset import DataFile

TEXT_SUFFIXES, EXCEL_SUFFIXES = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES, ".parquet")

# The usual names of each kind of column, most telling first, without case, spaces or punctuation.
_IDS = ("", "name", "id", "index", "number")
USUAL_NAMES = {
    "stimulus": [
        *(noun + end for noun in ("stimulus", "image", "stim", "img") for end in (*_IDS, "file")),
        *("filename", "file", "picture"),
    ],
    "neuron": [noun + end for noun in ("neuron", "cell", "unit", "roi", "cluster") for end in _IDS],
    "response": [
        "response",
        "count",
        "spikecount",
        "counts",
        "spikes",
        "nspikes",
        "rate",
        "firingrate",
        "dff",
        "value",
    ],
    "repeat": [noun + end for noun in ("repeat", "repetition", "rep", "trial", "presentation") for end in _IDS],
    "time": [
        noun + unit
        for noun in ("spiketime", "spiketimes", "onset", "onsettime", "starttime", "time", "timestamp")
        for unit in ("", "s", "ms")
    ],
    "session": ["session", "sessionid"],
    "subject": ["subject", "subjectid", "animal", "monkey", "mouse"],
    "family": ["family", "imagefamily"],
    "image_type": ["imagetype", "stimulustype", "type", "category"],
    "split": ["split", "set", "tier"],
    "depth": ["depth", "depthum", "depthmm"],
    "layer": ["layer", "corticallayer", "lamina"],
}
_HEAD = 200  # rows in which to look for the delimiter and the header


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


class Sheet:
    """A table's cells under its header. The index is each row's line in the file."""

    def __init__(self, file: DataFile, cells: pd.DataFrame | None = None) -> None:
        self.file, self.path = file, file.path
        self._point_is_usual = True
        self.has_header = True
        self.cells = self._read() if cells is None else cells
        if self.cells.empty:
            raise StriateError(f"{self.path} has no rows of data.")
        if len(twice := self.cells.columns[self.cells.columns.duplicated()]):
            raise StriateError(f"{self.path} has more than one column called {listing(twice.unique())}.")
        self.cells = self.cells.drop(columns=[self._named(name) for name in file.ignore or ()])

    def __len__(self) -> int:
        return len(self.cells)

    def column(self, role: str) -> str | None:
        """The column that plays this role, if there is one."""
        if stated := getattr(self.file.columns, role):
            return self._named(stated)
        taken = {plain(name) for name in self.file.columns.model_dump(exclude_none=True).values()}
        found = [c for usual in USUAL_NAMES[role] for c in self.cells if plain(c) == usual and usual not in taken]
        if len(found) > 1 and role != "repeat":
            raise StriateError(
                f"{self.path}: the {role} could be in any of the columns {listing(found)}. "
                f'Say which: {{path: ..., columns: {{{role}: "{found[0]}"}}}}.'
            )
        return found[0] if found else None

    def required(self, role: str) -> str:
        if (column := self.column(role)) is None:
            raise StriateError(
                f"{self.path} has no {role} column; it has {listing(self.cells, 8)}. "
                f"Say which it is: {{path: ..., columns: {{{role}: NAME}}}}."
            )
        return column

    def text(self, column: str, blank: bool = False) -> pd.Series:
        """Names or labels. With `blank`, a missing one is an empty string instead of an error."""
        codes, distinct = pd.factorize(self.cells[column], use_na_sentinel=False)
        labels = pd.Series([_text(value) for value in distinct], dtype="str")
        labels = labels.mask(labels.str.lower().isin(MISSING), "") if blank else labels
        values = pd.Series(labels.array.take(codes), self.cells.index)
        if not blank and (values == "").any():
            raise StriateError(f'{self.path}, line {(values == "").idxmax()}: "{column}" is blank.')
        return values

    def numbers(self, columns: Sequence[str]) -> np.ndarray:
        """(row, column), NaN where a cell is blank."""
        cells = self.cells[list(columns)]
        if all(map(pd.api.types.is_numeric_dtype, cells.dtypes)):
            return cells.to_numpy(float, na_value=np.nan)

        def place(cell: int) -> str:
            return f'{self.path}, line {cells.index[cell % len(cells)]}, column "{columns[cell // len(cells)]}"'

        text = pd.concat([cells[column].astype("str").fillna("") for column in columns], ignore_index=True)
        return parse_numbers(text, self.file.decimal, self._point_is_usual, place).reshape(len(columns), -1).T

    def _named(self, name: str) -> str:
        for column in (*(c for c in self.cells if c == name), *(c for c in self.cells if plain(c) == plain(name))):
            return str(column)
        raise StriateError(f'{self.path} has no column "{name}". {suggestion(name, self.cells.columns)}')

    def _read(self) -> pd.DataFrame:
        suffix = self.path.suffix.lower()
        if suffix not in TABLE_SUFFIXES:
            raise StriateError(f"{self.path} must be a table: {', '.join(TABLE_SUFFIXES)}.")
        with reading(self.path, "a table"):
            if suffix == ".parquet":
                table = pd.read_parquet(self.path)
                labelled = any(table.index.names) or not pd.api.types.is_integer_dtype(table.index)
                table = table.reset_index(names=None if any(table.index.names) else "", drop=not labelled)
                return table.set_axis(table.index + 1).rename(columns=str)
            grid = _read_workbook(self.file) if suffix in EXCEL_SUFFIXES else self._read_text()
        grid = grid.apply(lambda column: column.str.strip()).set_axis(grid.index + 1)
        filled = grid != ""
        return self._under_header(grid.loc[filled.any(axis=1), filled.any(axis=0)])

    def _read_text(self) -> pd.DataFrame:
        try:
            text = self.path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise StriateError(f'{self.path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
        head = [line for line in islice(io.StringIO(text), _HEAD) if line.strip()]

        def width(delimiter: str) -> list[int]:
            return [len(row) for row in csv.reader(head, delimiter=delimiter)]

        # A comma comes last, because it may be the decimal mark.
        for delimiter in "\t;|,":
            if head and np.mean(np.array(width(delimiter)) > 1) >= 0.5:
                break
        else:
            delimiter = ","
        self._point_is_usual = delimiter != ";"
        columns = range(max(width(delimiter), default=1))
        options = {"dtype": "str", "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        return pd.read_csv(io.StringIO(text), sep=delimiter, header=None, names=columns, **options).fillna("")

    def _under_header(self, grid: pd.DataFrame) -> pd.DataFrame:
        """Skip any title above the header, which is the first row as wide as the table or with usual names."""
        if grid.empty:
            return grid
        head = grid.head(_HEAD)
        widths = (head != "").sum(axis=1)
        usual = {name for names in USUAL_NAMES.values() for name in names} | {
            plain(name) for name in self.file.columns.model_dump(exclude_none=True).values()
        }
        wide = widths >= max(widths.median() - 1, min(2, widths.max()))
        named = head.map(lambda cell: plain(cell) in usual).any(axis=1) & wide
        numeric = head.map(lambda cell: bool(re.fullmatch(r"[-+\d.,eE]+", cell)) or cell.lower() in MISSING).all(axis=1)
        start = named.idxmax() if named.iloc[:12].any() else (wide | numeric).idxmax()
        names = grid.loc[start].tolist()

        self.has_header = not numeric[start] or (names[0] == "" and all(names[1:]))
        if self.file.header is not None:
            self.has_header = self.file.header
        elif not self.has_header and all(map(str.isdigit, names)) and len(set(names)) == len(names) > 1:
            raise StriateError(
                f"{self.path}, line {start}, could be a header of neuron numbers or a row of counts. "
                "Say which: {path: ..., header: true} or {path: ..., header: false}."
            )
        if not self.has_header:
            return grid.loc[start:].set_axis([str(number) for number in range(grid.shape[1])], axis=1)
        body = grid.loc[start + 1 :]
        for place, name in enumerate(names[1:], 1):
            if not name and (stray := body.iloc[:, place] != "").any():
                raise StriateError(
                    f"{self.path}, line {stray.idxmax()}, has a value in column {place + 1}, which has no header. "
                    "If the file has decimal commas, save it with semicolons between its cells."
                )
        return body.set_axis(names, axis=1).iloc[:, [p for p, name in enumerate(names) if name or p == 0]]


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if pd.isna(value) else (value.decode() if isinstance(value, bytes) else str(value)).strip()


def _read_workbook(file: DataFile) -> pd.DataFrame:
    sheets = pd.read_excel(file.path, sheet_name=None, header=None, dtype="str", na_filter=False)
    return choose_variable(file.path, {name: s for name, s in sheets.items() if not s.empty}, file.variable).fillna("")


def choose_variable(path: Path, variables: dict, wanted: str | None, usual: Sequence[str] = ()) -> Any:
    """The variable or sheet that was asked for, the only one, or the only one with a usual name."""
    if wanted is not None:
        if wanted.lstrip("/") not in variables:
            raise StriateError(f'{path} has no "{wanted}". {suggestion(wanted, variables)}')
        return variables[wanted.lstrip("/")]
    names = list(variables) if len(variables) == 1 else [name for name in variables if plain(name) in usual]
    if len(names) != 1:
        raise StriateError(
            f"{path} holds {listing(variables, 10) or 'no data'}. Say which to read: {{path: ..., variable: NAME}}."
        )
    return variables[names[0]]
