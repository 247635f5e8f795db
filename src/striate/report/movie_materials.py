"""What a movie study's figure is drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import xarray as xr

from striate.movies.summary import Population


@dataclass(frozen=True)
class MovieMaterials:
    population: Population
    recording: xr.Dataset
    fits: Mapping[str, xr.Dataset]  # each model's first fold
    state: pd.DataFrame | None
