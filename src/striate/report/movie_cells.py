"""Single cells under a movie: their receptive fields, rasters and predictions."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from striate.inference.words import model_name
from striate.movies.features import spectrum
from striate.movies.summary import Population
from striate.movies.window import triggered_average
from striate.report import style
from striate.report.movie_materials import MovieMaterials
from striate.report.style import COLOURS, GREY, Drawing
from striate.scoring.roc import auc

_MOST_CELLS, _MOST_LAGS, _SECONDS = 4, 10, 10


def _examples(population: Population) -> list[str]:
    """The best cells on validation bins, taking each model in turn."""
    ranked = [population.of(model, "auc_validation").sort_values(ascending=False).index for model in population.models]
    return list(dict.fromkeys(cell for row in zip(*ranked, strict=True) for cell in row))[:_MOST_CELLS]


def _column(recording: xr.Dataset, cell: str) -> int:
    return recording.neuron.values.astype(str).tolist().index(cell)


def _strip(ax: Axes, panels: np.ndarray, lags: np.ndarray, bin_ms: float, label: str, limit: float) -> None:
    """(lag, y, x) side by side."""
    width = panels.shape[2] + 1
    spaced = np.hstack(list(np.pad(panels, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)))
    ax.imshow(spaced, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="equal" if 2 * panels.shape[1] > width else "auto")
    ax.set_xticks((np.arange(len(lags)) + 0.5) * width - 1, [f"{lag * bin_ms:.0f}" for lag in lags])
    ax.set(yticks=[], ylabel=label)
    ax.tick_params(length=0, pad=1)
    ax.spines[:].set_visible(False)


def plot_receptive_fields(materials: MovieMaterials) -> Drawing:
    population, recording, fits = materials.population, materials.recording, materials.fits
    source = "noise_" if "noise_frames" in recording else ""
    frames, counts = recording[f"{source}frames"].values, recording[f"{source}counts"].values
    fit, cells, numbers = next(iter(fits.values())), _examples(population), []
    history, size = fit.attrs["window"]["history"], fit.attrs["window"]["size"]
    lags, bins = np.arange(history)[:: -(-history // _MOST_LAGS)], np.arange(history - 1, len(frames))

    figure = Figure((style.PAGE_WIDTH, 0.3 + 1.45 * len(cells)), layout="constrained")
    grid = figure.add_gridspec(2 * len(cells), 2, width_ratios=(3, 2))
    for row, cell in enumerate(cells):
        column = _column(recording, cell)
        top, left = (int(np.nan_to_num(fit[name].values[column])) for name in ("window_row", "window_column"))
        window = frames[:, top : top + size[0], left : left + size[1]]
        window = window - window.mean()
        spaces = {"Pixels": window, "Power": np.fft.fftshift(np.abs(spectrum(window)) ** 2, (1, 2))}
        averages = [
            triggered_average(v / (v.std(0) + 1e-12), counts[:, [column]], bins, history)[0] for v in spaces.values()
        ]
        for part, (name, average) in enumerate(zip(spaces, averages, strict=True)):
            ax = figure.add_subplot(grid[2 * row + part, 0])
            _strip(ax, average[lags], lags, 1000 / recording.bin_rate, name, np.abs(averages).max() or 1)
            ax.set_title("" if part else f"Cell {cell}"[:40], loc="left")
            places = dict(zip(("lag", "y", "x"), np.indices(average.shape).reshape(3, -1), strict=True))
            numbers.append(pd.DataFrame({"neuron": cell, "space": name.lower(), **places, "average": average.ravel()}))
        _raster(figure.add_subplot(grid[2 * row : 2 * row + 2, 1]), recording, column)
    ax.set_xlabel("Time before the spike (ms)")
    caption = (
        "Spike-triggered averages inside the window, of pixels and of Fourier power (zero frequency in the middle), "
        "each value in units of its own SD, on one scale for each cell; red is above the mean. They come from "
        + ("the noise movie." if source else "the main movie, so any correlations in it blur them.")
        + " Right: spikes on each repeat of the clip."
    )
    return Drawing(figure, pd.concat(numbers), caption)


def _raster(ax: Axes, recording: xr.Dataset, column: int) -> None:
    if "repeats_counts" not in recording:
        return style.placeholder(ax, "", "No raster: the study has no repeated clip.")
    counts = recording.repeats_counts.values[:, : round(_SECONDS * recording.bin_rate), column]
    repeat, bin_ = np.nonzero(counts)
    ax.scatter(bin_ / recording.bin_rate, repeat + 1, 0.6, "black", marker="s", linewidths=0, rasterized=True)
    ax.set(
        xlabel="Time (s)", ylabel="Repeat", xlim=(0, counts.shape[1] / recording.bin_rate), ylim=(len(counts) + 1, 0)
    )


def plot_one_cell(materials: MovieMaterials) -> Drawing:
    population, recording, fits = materials.population, materials.recording, materials.fits
    validation = pd.concat({model: population.of(model, "auc_validation") for model in fits}).fillna(0)
    best, cell = validation.idxmax()
    column, numbers = _column(recording, cell), []
    figure, (psth, roc) = style.panels([30, 13], 2.6)
    caption = f"Cell {cell}, the best predicted on validation bins, in the first fold."
    if "repeats_counts" in recording:
        numbers.append(_psth(psth, recording, fits[best], column, model_name(best)))
        caption += " A: its PSTH, with a 5 to 95% bootstrap band over repeats, and the prediction."
    else:
        style.placeholder(psth, "PSTH", "Not applicable: the study has no repeated clip.")
    for number, (model, fit) in enumerate(fits.items()):
        prediction, spiked = (
            fit.prediction.values[:, [column]],
            recording.counts.values[fit.bin.values][:, [column]] > 0,
        )
        if np.isfinite(area := auc(prediction, spiked)[0]):
            false, hits, _ = roc_curve(spiked[:, 0], prediction[:, 0])
            roc.plot(false, hits, color=COLOURS[number % len(COLOURS)], label=f"{model_name(model)}, {area:.2f}")
            numbers.append(pd.DataFrame({"panel": "roc", "model": model, "false_alarms": false, "hits": hits}))
    roc.plot((0, 1), (0, 1), color=GREY, lw=0.7, label="Chance, 0.50")
    roc.set(xlabel="False alarms", ylabel="Hits", xlim=(0, 1), ylim=(0, 1), box_aspect=1, title="Single trials")
    roc.legend(loc="lower right", handlelength=1, borderaxespad=0)
    return Drawing(
        figure,
        pd.concat(numbers or [pd.DataFrame()]).assign(neuron=cell),
        caption + " B: ROC curves on the test blocks, with their areas.",
    )


def _psth(ax: Axes, recording: xr.Dataset, fit: xr.Dataset, column: int, name: str) -> pd.DataFrame:
    rate, shown = recording.bin_rate, slice(round(_SECONDS * recording.bin_rate))
    bins, prediction = fit.repeats_bin.values[shown], fit.repeats_prediction.values[shown, column]
    if fit.attrs["model"] == "rbf_svm":  # the Poisson rate that has this chance of a spike
        prediction = -np.log1p(-np.minimum(prediction, 0.999))
    trials = recording.repeats_counts.values[:, bins, column] * rate
    draws = np.random.default_rng(0).multinomial(len(trials), np.full(len(trials), 1 / len(trials)), 1000)
    low, high = np.percentile(draws @ trials / len(trials), (5, 95), axis=0)
    table = pd.DataFrame(
        {
            "panel": "psth",
            "time": bins / rate,
            "psth": trials.mean(0),
            "low": low,
            "high": high,
            "predicted": prediction * rate,
        }
    )
    ax.fill_between(table.time, low, high, color=GREY, alpha=0.3, lw=0)
    ax.plot(table.time, table.psth, color="black", lw=0.6, label="PSTH")
    ax.plot(table.time, table.predicted, color=COLOURS[1], lw=0.8, label=name)
    ax.set(xlabel="Time (s)", ylabel="Spikes a second", title="The repeated clip", ylim=(0, 1.25 * high.max() or 1))
    ax.legend(loc="upper right", ncols=2)
    return table
