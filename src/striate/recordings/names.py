"""Joining tables to images and neurons by name, however the names were typed."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from striate.errors import StriateError, listing

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def key(name: object) -> str:
    """Case, what cannot be seen, an image's extension, leading zeros and a spreadsheet's ".0" make no difference."""
    visible = "".join(filter(str.isprintable, " ".join(str(name).split())))
    text = unicodedata.normalize("NFC", visible).strip().casefold().replace("\\", "/")
    if text.endswith(IMAGE_SUFFIXES):
        text = text.rpartition(".")[0]
    number = re.fullmatch(r"(\d+)(?:\.0+)?", text)
    return str(int(number[1])) if number else text


def natural_order(name: object) -> list[str | int]:
    """Sorts 2.png before 10.png."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", key(name)))]


class Names:
    """The images or the neurons of a recording. Those of a bare array have only their numbers."""

    def __init__(self, kind: str, source: Path, count: int, names: Sequence[str] | np.ndarray | None) -> None:
        self.kind, self.source, self.count = kind, source, count
        self.names = None if names is None else np.array([str(name) for name in names])
        self._rows: dict[str, int] = {}
        for row, name in enumerate([] if self.names is None else self.names):
            if (earlier := self._rows.setdefault(key(name), row)) != row:
                assert self.names is not None
                raise StriateError(f'{source} has one {kind} twice: "{self.names[earlier]}" and "{name}".')

    def rows(self, given: Sequence[str] | np.ndarray | pd.Series, table: Path) -> tuple[np.ndarray, str]:
        """The row that each name in `table` means, and how they were matched. Every row must be named."""
        codes, distinct = pd.factorize(pd.Series(given))
        keys = [key(name) for name in distinct]
        if self.names is None:
            first = self._first_number(keys, table)
            known = {str(row + first): row for row in range(self.count)}
            names, how = np.array(list(known)), f"by number, counting from {first}"
        else:
            known, names, how = self._with_bare_names(), self.names, "by name"
        found = np.array([_look_up(name, known) for name in keys], int)
        if (found < 0).any():
            raise StriateError(
                f"{table} names {listing(distinct[found < 0])}, but {self.source} has no such {self.kind}."
            )
        if len(absent := np.setdiff1d(np.arange(self.count), found)):
            raise StriateError(
                f"{table} names {self.count - len(absent):,} {self.kind}s but {self.source} has {self.count:,}; "
                f"no row for {listing(names[absent])}."
            )
        if len(found) > self.count:
            # Two folders' a.png must not become repeats of one image.
            spellings = pd.Series(keys).groupby(found).unique()
            for variants in spellings[spellings.map(lambda each: sum("/" in name for name in each) > 1)]:
                raise StriateError(f"{table}: {listing(variants)} would be the same {self.kind} of {self.source}.")
        return found[codes], how

    def _with_bare_names(self) -> dict[str, int]:
        """An image in a subfolder also answers to its own name, if no other has it."""
        bare = pd.Series(self._rows).rename(lambda name: key(name.rpartition("/")[2]))
        return bare[~bare.index.duplicated(keep=False)].to_dict() | self._rows

    def _first_number(self, keys: Sequence[str], table: Path) -> int:
        if words := [name for name in keys if not name.rpartition("/")[2].isdigit()]:
            raise StriateError(
                f"{table} names {self.kind}s ({listing(words, 2)}), but those of {self.source} have no names. "
                f"List their names, in its order, in a table given as "
                f'"{"stimulus" if self.kind == "image" else self.kind}_info".'
            )
        return 0 if "0" in keys else 1


def _look_up(name: str, known: dict[str, int]) -> int:
    """A table may give a longer path than the one inside the image folder."""
    while name not in known and "/" in name:
        name = key(name.partition("/")[2])
    return known.get(name, -1)
