"""Each layer's population scores under every resample, averaged over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from striate.scoring.bootstrap import Estimate

# An analysis is "main", "tuned", "known_depth", "subject" or "image_type"; the last three have groups.
_NAME = ["model", "variant", "size", "layer", "analysis", "group", "score"]


@dataclass(frozen=True)
class Resamples:
    rows: pd.DataFrame
    values: np.ndarray  # (row, resample)

    @classmethod
    def join(cls, stores: Sequence[xr.Dataset]) -> Self | None:
        if not stores:
            return None
        rows = [store.drop_vars("resampled").to_dataframe() for store in stores]
        return cls(pd.concat(rows, ignore_index=True), np.concatenate([store.resampled.values for store in stores]))

    def to_dataset(self) -> xr.Dataset:
        columns = {name: ("row", np.array(column.tolist())) for name, column in self.rows.items()}
        return xr.Dataset(columns | {"resampled": (("row", "resample"), self.values)})

    @cached_property
    def _places(self) -> dict[tuple, int]:
        return {name: place for place, name in enumerate(self.rows[_NAME].itertuples(index=False, name=None))}

    def of(self, key: tuple, analysis: str = "main", group: str = "", score: str = "r") -> Estimate:
        return self.at(self._places[*key, analysis, group, score])

    def at(self, place: int) -> Estimate:
        return Estimate(self.values[place], int(self.rows["df"].iat[place]))

    def table(self, *analyses: str, **where: object) -> pd.DataFrame:
        """The matching rows' r with its interval. The index is each row's place."""
        rows = self.rows[self.rows.analysis.isin(analyses) & (self.rows.score == "r")]
        for name, value in where.items():
            rows = rows[rows[name] == value]
        numbers = [self.at(place).columns("r") for place in rows.index]
        return rows.drop(columns="score").join(pd.DataFrame(numbers, rows.index, ["r", "r_low", "r_high"]))
