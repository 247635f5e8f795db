"""A finished study, for notebooks."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from striate.errors import StriateError, suggestion
from striate.inference.scores import LAYER, Scores
from striate.pipeline.freshness import content_digest
from striate.pipeline.runs import Run
from striate.storage import open_store, store_attributes
from striate.study.dataset import Framing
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
        return open_store(self.folder / "recording.zarr")

    @property
    def _is_movie(self) -> bool:
        return "frames" in self.recording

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
    ) -> "FittedModel":
        """A fitted layer. Whatever is left out is chosen on the validation images."""
        if self._is_movie:
            raise StriateError(f"Open a movie study's fits with xarray.open_zarr, from {self.folder / 'fits'}.")
        models = self.table("layers").model.unique().tolist()
        if model not in models:
            raise StriateError(f'The study has no model "{model}". {suggestion(model, models)}')
        scores = Scores([self.table(f"models/{model}")], self.table("neurons"))
        selection = Selection(model=model, variant=variant, size=size, layer=layer)
        key = scores.best(selection)
        for settings in json.loads((self.folder / "fits" / model / "runs.json").read_text(encoding="utf-8")):
            run = Run(**settings)
            if key and run.holds(key) and (run.source.seed or 0) == seed:
                fit = open_store(run.fit_path(self.folder, key.layer))
                if fit.responses_sha256 != self.recording.responses_sha256:
                    raise StriateError(f"The recording has changed since {model} was fitted. Run the study again.")
                return FittedModel(self, run, fit)
        raise StriateError(f'The study has no fit with {selection} and seed={seed}. See table("layers").')


@dataclass(frozen=True)
class FittedModel:
    """Preprocessing, one layer of a model, and each neuron's readout of it."""

    study: Results
    run: Run
    fit: xr.Dataset

    @cached_property
    def coef(self) -> sparse.csr_array:
        """(neuron, feature). Features are the layer's raw activations, flattened."""
        fit = self.fit
        if "weight" not in fit:
            raise StriateError("A trained core has no linear readout of fixed features. Use predict.")
        shape = fit.sizes["neuron"], int(np.prod(fit.attrs["layer"]["shape"]))
        return sparse.csr_array((fit.weight.values, fit.feature.values, np.r_[0, fit.n_weights.values.cumsum()]), shape)

    def predict_from_features(self, features: ArrayLike) -> xr.DataArray:
        """For a precomputed model: `features` is (image, ...), laid out as the layer is."""
        from striate.readouts.losses import loss_code, rate

        values = np.asarray(features)
        values = values.reshape(len(values), -1)
        if values.shape[1] != self.coef.shape[1]:
            raise StriateError(f"The layer has {self.coef.shape[1]:,} features, not {values.shape[1]:,}.")
        loss = loss_code(self.fit.family, self.run.readout.link)
        rates = rate((self.coef @ values.T).T + self.fit.intercept.values, loss)
        return xr.DataArray(rates, {"neuron": self.fit.neuron.values}, ("stimulus", "neuron"), "prediction")

    def predict(self, images: ArrayLike | str | Path, device: str = "auto", white: float | None = None) -> xr.DataArray:
        """Responses to new images: an array or a folder, of the study's image size.

        `white` is the value of a white pixel in them, if they are on another scale than the study's.
        """
        from striate.compute import full_precision, torch_device
        from striate.features.extract import build_extractor, run_model
        from striate.features.source import Layer

        source = self.run.source
        if source.features:
            raise StriateError(f"{self.run.model} was precomputed. Use predict_from_features.")
        if source.weights:  # downloads are named from the folder in which the study ran
            source = source.model_copy(update={"weights": self.study.folder.parents[1] / source.weights})
        for path, expected in zip(source.files, self.fit.files_sha256, strict=True):
            if not path.exists() or content_digest(path) != expected:
                raise StriateError(
                    f"{path} is missing, or has changed since the fit. Restore it, or run the study again."
                )
        stimuli = store_attributes(self.study.folder / "stimuli" / f"{source.stimuli}.zarr")
        if stimuli.get("sha256") != self.fit.stimuli_sha256:
            raise StriateError("The stimuli have changed since the fit. Run the study again.")

        pixels, names = self._resized(images, Framing(**stimuli["framing"]), white)
        pixels = (pixels - stimuli["mean"]) / stimuli["sd"]
        labels = {"neuron": self.fit.neuron.values} | ({} if names is None else {"stimulus": names})
        where, layers = torch_device(device), [Layer(**self.fit.attrs["layer"])]
        if source.name == "ladder":
            from striate.cores.fit import predict

            return xr.DataArray(
                predict(self.fit, layers[0], pixels, where), labels, ("stimulus", "neuron"), "prediction"
            )
        extractor = build_extractor(source, layers, pixels.shape[1:3], where, (stimuli["mean"], stimuli["sd"]))
        with full_precision():
            parts = [self.predict_from_features(values.cpu()) for _, _, values in run_model(extractor, pixels, where)]
        return xr.concat(parts, "stimulus").assign_coords(labels)

    def _resized(
        self, given: ArrayLike | str | Path, framing: Framing, white: float | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        from striate.recordings.images import Stimuli
        from striate.stimuli.preprocess import crop_and_resize
        from striate.study.dataset import DataFile

        recording, names, stated = self.study.recording, None, white is not None
        if isinstance(given, str | Path):
            stimuli = Stimuli(DataFile(path=given))
            images, white = stimuli.open(np.arange(stimuli.names.count), recording.attrs.get("background"), white)
            names = stimuli.names.names
        else:
            images = np.asarray(given)
            white = white or (1 if images.dtype == bool else None)
        if images.shape[1:3] != tuple(recording.image_shape[:2]) or images.shape[3:] not in ((), (3,)):
            raise StriateError(
                f"The images have shape {images.shape}; the study's were (image, *{recording.image_shape})."
            )
        pixels = crop_and_resize(images, framing, self.run.source.size, self.run.source.colour)
        if not np.isfinite(pixels).all():
            raise StriateError("The images hold NaN or infinite pixels.")
        if stated and not recording.white:
            raise StriateError("The study does not know its own white, so give images on the scale of its own.")
        pixels *= recording.white / white if white and recording.white else 1
        self._refuse_other_scale(pixels, is_known=bool(white and recording.white))
        return pixels, names

    def _refuse_other_scale(self, pixels: np.ndarray, is_known: bool) -> None:
        """Dim images are believed if it is known what white is in them. Resizing overshoots a little."""
        own, white = (
            open_store(self.study.folder / "stimuli" / f"{self.run.source.stimuli}.zarr"),
            self.study.recording.white,
        )
        seen = own.images[:: max(1, own.sizes["stimulus"] // 500)].values * own.attrs["sd"] + own.attrs["mean"]
        size, usual = np.abs(pixels).max(), np.abs(seen).max()
        too_bright = size > (1.5 * max(white, usual) if white else 3 * usual)
        too_dim = 0 < size < usual / (150 if is_known else 12)
        below_black = seen.min() > -0.25 * usual and pixels.min() < -0.3 * max(usual, size)
        if too_bright or too_dim or below_black:
            advice = ", or if black is 0 in them say what white is, as in predict(images, white=1)" if white else ""
            raise StriateError(
                f"As the model would see them, the images run from {pixels.min():.3g} to {pixels.max():.3g}, but the "
                f"study's ran from {seen.min():.3g} to {seen.max():.3g}. Rescale them{advice}."
            )
