"""Numbers from the text of a table, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from striate.errors import StriateError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}")
_PLAIN = r"nan|[+-]?(?:\d+[{0}]?\d*|[{0}]\d+)(?:[eE][+-]?\d+)?"
_ANY_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"


def parse_numbers(
    cells: np.ndarray, decimal: str | None, point_is_usual: bool, place: Callable[[int], str]
) -> np.ndarray:
    """NaN for a missing value. `place` says where in the file a cell is, for messages."""
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct, dtype="str").str.replace("\N{MINUS SIGN}", "-")
    text = text.mask(text.str.lower().isin(MISSING), "nan")
    if point_is_usual and decimal != "," and text.str.fullmatch(_PLAIN.format(".")).all():
        return _as_floats(text)[codes]

    def first(mask: pd.Series) -> str:
        code = mask.idxmax()
        return f'{place(int(np.argmax(codes == code)))}: "{distinct[code]}"'

    if decimal is None:
        decimal = _decimal_mark(text, point_is_usual, first)
    thousands = ".,".replace(decimal, "") + " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
    grouped = text.str.fullmatch(_GROUPED.format(thousands) + f"(?:[{decimal}]\\d*)?")
    text = text.mask(grouped, text.str.replace(f"[{thousands}]", "", regex=True))
    valid = text.str.fullmatch(_PLAIN.format(decimal))
    if not valid.all():
        raise StriateError(
            f"{first(~valid)} is not a number. Leave a missing value blank, and list any column that is not "
            'data under "ignore".'
        )
    return _as_floats(text.str.replace(",", "."))[codes]


def _as_floats(text: pd.Series) -> np.ndarray:
    return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def is_number(cell: str) -> bool:
    """In any country's spelling; a missing value counts as one."""
    return bool(_ANY_NUMBER.fullmatch(cell)) or cell.lower() in MISSING


def _decimal_mark(text: pd.Series, point_is_usual: bool, first: Callable[[pd.Series], str]) -> str:
    """1,234 could be either; 1,23 and 0,123 and 1.234,5 could not."""
    last_mark = text.str.extract(r"^[^a-zA-Z]*([.,])\d*(?:[eE][+-]?\d+)?$", expand=False)
    unclear = text.str.fullmatch(_GROUPED.format(".")) | text.str.fullmatch(_GROUPED.format(","))
    if len(clear := last_mark[~unclear].dropna()):
        return clear.mode()[0]
    if (doubtful := unclear & ((last_mark == ",") | (not point_is_usual))).any():
        raise StriateError(
            f"{first(doubtful)} could have decimals or thousands. Say which mark is the decimal one: "
            '{path: ..., decimal: ","} or {path: ..., decimal: "."}.'
        )
    return "."
