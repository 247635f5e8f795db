"""Figures, architecture tables and the report."""

from pathlib import Path

import xarray as xr

from striate.errors import StriateError
from striate.pipeline.jobs import Context
from striate.pipeline.provenance import versions
from striate.pipeline.runs import Run
from striate.report import bars, curves, examples, neurons, style, sweeps
from striate.report.architectures import architecture_table
from striate.report.page import render
from striate.stimuli.geometry import crop_shape
from striate.storage import open_store, store_attributes, write_text
from striate.study.dataset import Framing
from striate.study.schema import Figure
from striate.tables import read_table, write_table

_PLOTS = {
    "layers": curves.plot_layers,
    "sizes": curves.plot_sizes,
    "controls": curves.plot_controls,
    "best": bars.plot_best,
    "sweeps": sweeps.plot_sweeps,
}


def plot(job: Context) -> None:
    spec, recording = Figure(**job.settings["figure"]), open_store(job.results / "recording.zarr")
    with style.house_style():
        if spec.plot == "stimuli":
            drawing = examples.plot_stimuli(recording, Framing(**job.settings["framing"]))
        elif spec.plot == "neurons":
            drawing = _plot_neurons(job, spec, recording)
        else:
            drawing = _PLOTS[spec.plot](
                job.read_scores(job.settings["models"]), spec, job.settings["omitted"]
            )
        stem = job.results / "figures" / job.name
        job.made += style.save(drawing.figure, stem, recording.attrs.get("simulated", False))
    job.write_table(drawing.numbers, job.name, "figures")
    job.made.append(stem.with_name(f"{job.name}.txt"))
    write_text(job.made[-1], drawing.caption)


def _plot_neurons(job: Context, spec: Figure, recording: xr.Dataset) -> style.Drawing:
    scores = job.read_scores(job.settings["models"])
    keys = [key for selection in spec.models if (key := scores.best(selection))]
    if not keys:
        raise StriateError(f'None of the models of figure "{job.name}" was run.')
    key = max(keys, key=lambda key: scores.row(key).r_validation)
    run = next(r for r in (Run(**run) for run in job.settings["runs"]) if r.holds(key))
    fit = open_store(run.fit_path(job.results, key.layer))
    crop = crop_shape(recording.image_shape, Framing(**job.settings["framing"]))
    return neurons.plot_neurons(scores, key, fit, recording, crop)


def tabulate(job: Context) -> None:
    job.made.append(job.table(job.name))
    write_table(architecture_table(job.settings["networks"]), job.table(job.name))


def write_report(job: Context) -> None:
    fits = {model: store_attributes(Path(path)) for model, path in job.settings["first_fits"].items()}
    trained = [
        {"model": model, **read_table(Path(weights).with_name("history.csv")).to_dict("records")[-1]}
        for model, weights in job.settings["trained"].items()
    ]
    page = render(
        job.results,
        "images.html",
        job.settings,
        versions=versions(),
        family=next(iter(fits.values()))["family"],
        weights={model: fit["files_sha256"] for model, fit in fits.items() if fit["files_sha256"]},
        trained=trained,
    )
    # A figure that the study no longer has would sit beside the others looking current.
    for path in (job.results / "figures").glob("*.txt"):
        if path.stem not in job.settings["figures"]:
            for kind in (".png", ".pdf", ".csv", ".txt"):
                path.with_suffix(kind).unlink(missing_ok=True)
    job.made.append(job.results / "report.html")
    write_text(job.made[-1], page)
