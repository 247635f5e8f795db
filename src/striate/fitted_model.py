"""One fitted layer of a finished study, and its predictions for new images."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from striate.errors import StriateError
from striate.features.source import Layer
from striate.fields.low_rank import LowRank
from striate.fields.receptive_fields import centres_and_sizes
from striate.models.kind import Seen, TrainedKind, model_kind
from striate.models.runs import Run
from striate.storage import content_digest, open_store, store_attributes
from striate.study.dataset import Framing


@dataclass(frozen=True)
class FittedModel:
    """Preprocessing, one layer of a model, and each neuron's readout of it: with folds, the mean of theirs."""

    folder: Path  # the study's
    recording: xr.Dataset
    run: Run
    fit: xr.Dataset

    @cached_property
    def coef(self) -> sparse.csr_array:
        """(neuron, feature). Features are the layer's raw activations, flattened."""
        return self._weights.to_sparse() if isinstance(self._weights, LowRank) else self._weights

    @property
    def fields(self) -> xr.Dataset:
        """Each neuron's `field` over the layer's map, and that field's `row`, `column` and `size` in cells."""
        layer = Layer(**self.fit.attrs["layer"])
        if "field" not in self.fit or len(layer.shape) != 3:
            raise StriateError("Only the field readout of a layer with one spatial map has fields.")
        fields = self.fit["field"].values.reshape(-1, *layer.shape[:2])
        centres, sizes = centres_and_sizes(fields)
        numbers = {"row": centres[:, 0], "column": centres[:, 1], "size": sizes}
        variables = {"field": (("neuron", "y", "x"), fields)} | {
            name: ("neuron", each) for name, each in numbers.items()
        }
        return xr.Dataset(variables, {"neuron": self.fit.neuron.values})

    @cached_property
    def _weights(self) -> sparse.csr_array | LowRank:
        fit = self.fit
        if isinstance(model_kind(self.run.source), TrainedKind):
            raise StriateError("A trained core or head has no linear readout of fixed features. Use predict.")
        if "n_parts" in fit:
            return LowRank.from_fit(fit)
        shape = fit.sizes["neuron"], int(np.prod(fit.attrs["layer"]["shape"]))
        return sparse.csr_array((fit.weight.values, fit.feature.values, np.r_[0, fit.n_weights.values.cumsum()]), shape)

    def predict_from_features(self, features: ArrayLike) -> xr.DataArray:
        """For a precomputed model: `features` is (image, ...), laid out as the layer is."""
        from striate.readouts.losses import loss_code, rate

        values = np.asarray(features)
        values = values.reshape(len(values), -1)
        if values.shape[1] != self._weights.shape[1]:
            raise StriateError(f"The layer has {self._weights.shape[1]:,} features, not {values.shape[1]:,}.")
        loss = loss_code(self.fit.family, self.run.readout.link)
        rates = rate((self._weights @ values.T).T + self.fit.intercept.values, loss)
        return xr.DataArray(rates, {"neuron": self.fit.neuron.values}, ("stimulus", "neuron"), "prediction")

    def predict(self, images: ArrayLike | str | Path, device: str = "auto", white: float | None = None) -> xr.DataArray:
        """Responses to new images: an array or a folder, of the study's image size.

        `white` is the value of a white pixel in them, if they are on another scale than the study's.
        """
        from striate.compute import full_precision, torch_device
        from striate.features.extract import run_model
        from striate.models.extractors import build_extractor

        if self.run.source.features:
            raise StriateError(f"{self.run.model} was precomputed. Use predict_from_features.")
        source = self.run.source
        if source.weights:
            source = source.model_copy(update={"weights": self._find(source.weights)})
        if source.factory:
            file, _, function = source.factory.rpartition(":")
            source = source.model_copy(update={"factory": f"{self._find(Path(file), source.code)}:{function}"})
        stimuli = store_attributes(self.folder / "stimuli" / f"{source.stimuli}.zarr")
        if stimuli.get("sha256") != self.fit.stimuli_sha256:
            raise StriateError("The stimuli have changed since the fit. Run the study again.")

        pixels, names = self._resized(images, Framing(**stimuli["framing"]), white)
        z_score = stimuli["mean"], stimuli["sd"]
        pixels = (pixels - z_score[0]) / z_score[1]
        labels = {"neuron": self.fit.neuron.values} | ({} if names is None else {"stimulus": names})
        where, layers = torch_device(device), [Layer(**self.fit.attrs["layer"])]
        if isinstance(kind := model_kind(source), TrainedKind):
            rates = kind.predict(self.fit, Seen(source, pixels, z_score), layers[0], where)
            return xr.DataArray(rates, labels, ("stimulus", "neuron"), "prediction")
        extractor = build_extractor(source, layers, pixels.shape[1:3], where, z_score)
        with full_precision():
            parts = [self.predict_from_features(values.cpu()) for _, _, values in run_model(extractor, pixels, where)]
        return xr.concat(parts, "stimulus").assign_coords(labels)

    def _find(self, path: Path, companions: Sequence[Path] = ()) -> Path:
        """Where a file of the model is now: as stored, or in or above the study's or the working folder."""
        digests = dict(zip(self.run.source.files, self.fit.files_sha256, strict=True))
        folders = (self.folder, *self.folder.parents, Path.cwd())
        for place in dict.fromkeys(at.joinpath(*path.parts[n:]) for n in range(len(path.parts)) for at in folders):
            moved = {each: place.parent / os.path.relpath(each, path.parent) for each in (path, *companions)}
            if all(now.is_file() and content_digest(now) == digests[each] for each, now in moved.items()):
                return place
        raise StriateError(
            f"{' or '.join(map(str, companions or [path]))} is missing, or has changed since the fit. Restore it, put "
            f"a copy in {self.folder}, or run the study again."
        )

    def _resized(
        self, given: ArrayLike | str | Path, framing: Framing, white: float | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        from striate.recordings.images import Stimuli
        from striate.stimuli.preprocess import crop_and_resize
        from striate.study.files import DataFile

        recording, names, stated = self.recording, None, white is not None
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
            open_store(self.folder / "stimuli" / f"{self.run.source.stimuli}.zarr"),
            self.recording.white,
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
