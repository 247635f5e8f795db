"""A finished study, for notebooks."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from striate.errors import StriateError, reading, suggestion
from striate.features.source import Source
from striate.fitted_model import FittedModel
from striate.fitting.stored import identity
from striate.inference.scores import LAYER, Scores
from striate.models.runs import Run, read_runs
from striate.storage import CONTENTS, damaged, open_recording, open_store
from striate.study.models import Readout
from striate.study.schema import Selection
from striate.tables import read_table


def open_study(folder: str | Path) -> "Results":
    """Open `results/<study>`."""
    return Results(Path(folder).absolute())


@dataclass(frozen=True)
class Results:
    folder: Path

    def __post_init__(self) -> None:
        if not (self.folder / "tables" / "scores.csv").exists():
            raise StriateError(f"{self.folder} holds no finished study: it has no tables/scores.csv.")

    @cached_property
    def recording(self) -> xr.Dataset:
        """The images, the trials, the split and every label."""
        return open_recording(self.folder / "recording.zarr")

    @property
    def _is_movie(self) -> bool:
        return "frames" in self.recording

    def _refuse_movie(self) -> None:
        if self._is_movie:
            raise StriateError(f"Open a movie study's fits with xarray.open_zarr, from {self.folder / 'fits'}.")

    def table(self, name: str) -> pd.DataFrame:
        """Any table under `tables/`, such as "layers" or "best"."""
        return read_table(self.folder / "tables" / f"{name}.csv")

    @cached_property
    def scores(self) -> xr.Dataset:
        """Every score by `fit` and `neuron`. Select fits with `.sel(model=..., layer=...)`; no seed is -1.

        A movie study's are by `model`, `fold` and `neuron`.
        """
        if self._is_movie:
            return (
                self.table("scores")
                .set_index(["model", "fold", "neuron"])
                .to_xarray()
                .assign_attrs(self.recording.attrs)
            )
        table = self.table("scores").fillna({"seed": -1}).astype({"seed": int, "size": int})
        fits, neurons = table[[*LAYER, "seed"]].drop_duplicates(), self.recording.neuron.values
        values = table.loc[:, "penalty":"status"]
        return xr.Dataset(
            {name: (("fit", "neuron"), values[name].to_numpy().reshape(-1, len(neurons))) for name in values},
            xr.Coordinates.from_pandas_multiindex(pd.MultiIndex.from_frame(fits), "fit"),
            self.recording.attrs,
        ).assign_coords(neuron=neurons)

    def load(
        self,
        model: str,
        layer: str | None = None,
        *,
        variant: str | None = None,
        size: int | None = None,
        seed: int = 0,
    ) -> FittedModel:
        """A fitted layer. Whatever is left out is chosen on the validation images."""
        self._refuse_movie()
        models = self.table("layers").model.unique().tolist()
        if model not in models:
            raise StriateError(f'The study has no model "{model}". {suggestion(model, models)}')
        scores = Scores([self.table(f"models/{model}")], self.table("neurons"))
        selection = Selection(model=model, variant=variant, size=size, layer=layer)
        key = scores.best(selection, heads=True)
        for run in read_runs(self.folder, model):
            if key and run.holds(key) and (run.source.seed or 0) == seed:
                fit = _read_fit(run.fit_path(self.folder, key.layer))
                if not identity(fit.attrs).items() <= identity(self.recording.attrs).items():
                    raise StriateError(f"The recording has changed since {model} was fitted. Run the study again.")
                if not _is_fit_of(run, fit):
                    raise StriateError(
                        f"{model} has been fitted with other settings since it was scored. Finish the study's run, "
                        "or if nothing is due run it with --forcerun score."
                    )
                return FittedModel(self.folder, self.recording, run, fit)
        raise StriateError(f'The study has no fit with {selection} and seed={seed}. See table("layers").')

    def predict(self, images: ArrayLike | str | Path, device: str = "auto", white: float | None = None) -> xr.DataArray:
        """As `FittedModel.predict`, by the combination of layers; with folds, by the mean of their weights."""
        self._refuse_movie()
        best = self.table("findings").set_index("question").model
        if "combined" not in best:
            return self.load(best["best"]).predict(images, device, white)
        weights = self.table("combined_layers").groupby(LAYER).weight.sum()
        parts = [
            weight / weights.sum() * self.load(model, layer, variant=variant, size=size).predict(images, device, white)
            for (model, variant, size, layer), weight in weights.items()
        ]
        return sum(parts[1:], parts[0])


def _is_fit_of(run: Run, fit: xr.Dataset) -> bool:
    """Its files are compared by content, when they are needed."""
    files = {"weights", "code", "factory", "features"}
    source = Source(**{name: value for name, value in fit.source.items() if name not in files})
    same_source = source.model_dump(exclude=files) == run.source.model_dump(exclude=files)
    same_readout = Readout(**fit.readout).model_dump() == run.readout.model_dump()
    return same_source and same_readout and len(fit.files_sha256) == len(run.source.files)


def _read_fit(path: Path) -> xr.Dataset:
    """A fit of striate 0.1 has no checksums, but a lost chunk shows as NaN, or as features out of order."""
    with reading(path, "a fit"):
        fit = open_store(path)
        if (path / CONTENTS).exists():  # the predictions of many sessions are read only if they are asked for
            return fit.assign(fit.drop_dims("stimulus").load().data_vars)
        fit = fit.load()
    usable = fit.status.values == "ok"
    intact = all(fit.status.values) and not np.isnan(fit.prediction.values[:, usable]).any()
    if "weight" in fit:
        neurons = np.repeat(np.arange(len(usable)), fit.n_weights.values)
        in_order = len(neurons) == len(fit.feature) and ((np.diff(neurons) > 0) | (np.diff(fit.feature) > 0)).all()
        intact = intact and in_order and np.isfinite(np.r_[fit.weight, fit.intercept[usable]]).all()
    if not intact:
        raise damaged(path)
    return fit
