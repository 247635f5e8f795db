"""Figures, architecture tables and the report."""

from pathlib import Path

from striate.errors import StriateError
from striate.inference.audit import Audit
from striate.inference.scores import Scores
from striate.pipeline.jobs import Context
from striate.pipeline.runs import Run
from striate.report import audit, bars, curves, examples, neurons, style, sweeps
from striate.report.architectures import architecture_table
from striate.scoring.scores import FLAGS, noise_notes
from striate.stimuli.geometry import FieldScale, crop_shape
from striate.storage import open_store, store_attributes
from striate.study.dataset import Framing
from striate.study.models import Readout
from striate.study.schema import Figure, Selection
from striate.tables import read_table, write_table

_PLOTS = {
    "layers": curves.plot_layers,
    "sizes": curves.plot_sizes,
    "controls": curves.plot_controls,
    "best": bars.plot_best,
    "sweeps": sweeps.plot_sweeps,
    "subgroups": audit.plot_subgroups,
}


def plot(job: Context) -> None:
    with style.house_style():
        job.write_figure(_draw(job, Figure(**job.settings["figure"])))


def _draw(job: Context, spec: Figure) -> style.Drawing:
    settings, framing = job.settings, Framing(**job.settings["framing"])
    if spec.plot == "stimuli":
        return examples.plot_stimuli(job.recording(), framing)
    scores = job.read_scores(settings["models"])
    if spec.plot == "neurons":
        return _draw_neurons(job, spec, scores, framing)
    if spec.plot == "audit":
        scale = FieldScale.of(store_attributes(job.results / "recording.zarr"), framing)
        return audit.plot_audit(Audit(scores, spec.models[0].model, settings["margin"], scale))
    if spec.plot == "stages":
        return audit.plot_ladder(scores, spec, settings["margin"])
    return _PLOTS[spec.plot](scores, spec, settings["omitted"])


def _draw_neurons(job: Context, spec: Figure, scores: Scores, framing: Framing) -> style.Drawing:
    keys = [key for selection in spec.models if (key := scores.best(selection))]
    if not keys:
        raise StriateError(f'None of the models of figure "{job.name}" was run.')
    key = max(keys, key=lambda key: scores.row(key).r_validation)
    run = next(r for r in (Run(**run) for run in job.settings["runs"]) if r.holds(key))
    fit, recording = open_store(run.fit_path(job.results, key.layer)), job.recording()
    return neurons.plot_neurons(scores, key, fit, recording, crop_shape(recording.image_shape, framing))


def tabulate(job: Context) -> None:
    job.made.append(job.table(job.name))
    write_table(architecture_table(job.settings["networks"]), job.table(job.name))


def write_report(job: Context) -> None:
    fits = {model: store_attributes(Path(path)) for model, path in job.settings["first_fits"].items()}
    trained = [
        {"model": model, **read_table(Path(weights).with_name("history.csv")).to_dict("records")[-1]}
        for model, weights in job.settings["trained"].items()
    ]
    readouts: dict[str, list[str]] = {}
    for model, fit in fits.items():
        readouts.setdefault(_readout_in_words(fit), []).append(model)
    scores = job.read_scores(list(fits))
    assert scores.resamples
    bests = {model: scores.best(Selection(model=model)) for model in fits}
    job.write_report(
        "images.html",
        weights={model: fit["files_sha256"] for model, fit in fits.items() if fit["files_sha256"]},
        trained=trained,
        readouts=readouts,
        scope=scores.resamples.rows.iloc[0],
        by_neuron={key: scores.of(key) for key in bests.values() if key},
        side_not_converged=scores.resamples.table("tuned", "known_depth").n_not_converged.sum(),
        flags=FLAGS,
        noise_notes=noise_notes(scores.neurons.reset_index()),
    )


def _readout_in_words(fit: dict) -> str:
    if fit["source"]["name"] == "ladder":
        return "ladder"
    readout = Readout(**fit["readout"])
    name = {"lasso": "lasso regression", "ridge": "ridge regression", "factorised": "space-by-channel readout"}
    words = f"{fit['family'].capitalize()} {name[readout.kind]}"
    if readout.kind == "factorised":
        return f"a {words}, stopped early on validation images"
    details = [f"{fit['link']} link"] * (fit["family"] == "poisson")
    details += ["solved exactly" if readout.solver == "exact" else "trained by Adam"]
    details += ["penalty chosen on validation images" if readout.penalty == "auto" else f"penalty {readout.penalty}"]
    return f"{words} ({', '.join(details)})"
