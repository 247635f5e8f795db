"""A few neurons up close: where each readout looks, and how well it predicts."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from striate.features.source import Layer
from striate.inference.words import run_name
from striate.report import style
from striate.report.curves import why_missing
from striate.report.materials import Materials
from striate.report.style import COLOURS, GREY, Drawing
from striate.scoring.metrics import Responses
from striate.stimuli.geometry import crop_shape

_RANKS = (0, 0.25, 0.5, 0.75)


def feature_places(fit: xr.Dataset, crop: tuple[int, int]) -> np.ndarray | None:
    """Each feature's (y, x) in pixels of the crop, taking its map to tile the input; None without a layout."""
    layer = Layer(**fit.attrs["layer"])
    if not (len(layer.shape) == 3 or layer.grids):
        return None
    extent = np.full(2, max(crop)) if fit.attrs["source"]["square"] else np.array(crop)
    shares = np.concatenate([(np.indices(grid).reshape(2, -1).T + 0.5) / grid for grid in layer.maps])
    return shares.repeat(layer.n_features // len(shares), 0) * extent - (extent - crop) / 2


def _weights_of(fit: xr.Dataset, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Some features and their weights; for a core or a field, the first channel of each place."""
    if name := next((name for name in ("space", "field") if name in fit), None):
        space = fit[name][column].values.ravel()
        return np.arange(len(space)) * (Layer(**fit.attrs["layer"]).n_features // len(space)), space
    ends = np.r_[0, fit.n_weights.values.cumsum()]
    own = fit.isel(nonzero=slice(*ends[column : column + 2]))
    return own.feature.values, own.standardised_weight.values


def plot_neurons(materials: Materials) -> Drawing:
    scores, recording = materials.scores, materials.recording
    keys = list(filter(None, (scores.best(each, heads=True) for each in materials.spec.models)))
    if not keys:
        return style.nothing(why_missing(materials.spec.models[0], materials.omitted))
    key = max(keys, key=lambda key: scores.row(key).r_validation)
    fit, crop = materials.fit(key), crop_shape(recording.image_shape, materials.framing)
    ranked = scores.of(key, "r_validation").reindex(scores.scored).sort_values(ascending=False).index
    shown = ranked[np.unique((np.array(_RANKS) * len(ranked)).astype(int))]
    test = np.flatnonzero(recording.split == "test")
    places = feature_places(fit, crop)

    figure = Figure((0.3 + 1.72 * len(shown), 3.7), layout="constrained")
    numbers = []
    for (above, below), neuron in zip(figure.subplots(2, len(shown), squeeze=False).T, shown, strict=True):
        column = scores.neurons.index.get_loc(neuron)
        title = f"Neuron {neuron}"[:26]
        if places is None:
            style.placeholder(above, title, "Not applicable: no spatial layout.")
        else:
            features, weights = _weights_of(fit, column)
            mass = pd.Series(np.abs(weights)).groupby(list(places[features].T)).sum()
            y, x = (mass.index.get_level_values(level) for level in (0, 1))
            above.scatter(
                x, y, min(70, 5000 / max(len(mass), 1)) * mass / mass.max(), COLOURS[0], alpha=0.6, linewidths=0
            )
            above.set(xlim=(0, crop[1]), ylim=(crop[0], 0), aspect=1, title=title, xlabel="x (px)")
            above.spines[:].set_visible(True)

        responses = Responses(recording.trials.variable[:, :, [column]].values[:, test])
        predicted = fit.prediction[:, [column]].load().sel(stimulus=test).values
        below.axline((np.nanmean(predicted),) * 2, slope=1, color=GREY, lw=0.7)
        below.scatter(predicted, responses.mean, 3, COLOURS[1], alpha=0.5, linewidths=0, rasterized=True)
        below.set(xlabel="Predicted", title=f"r = {scores.of(key).get(neuron, np.nan):.2f}")
        values = {"predicted": predicted[:, 0], "observed": responses.mean[:, 0]}
        numbers.append(pd.DataFrame({"neuron": neuron, "stimulus": test, **values}).dropna(subset="predicted"))
    figure.axes[0].set_ylabel("" if places is None else "y (px)")
    figure.axes[len(shown)].set_ylabel("Observed")
    caption = (
        f"{run_name(key.model, key.variant)}, {key.layer}: the best neuron on validation images, and those at "
        "each quartile below it. Above, where in the crop its readout looks: a dot's area is the summed weight of "
        "the units centred there. Below, its mean response to each test image against the prediction."
    )
    return Drawing(figure, pd.concat(numbers), caption)
