"""What the reports say beyond their tables and figures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from striate.inference.scores import Scores
from striate.models.kind import model_kind
from striate.models.runs import read_runs
from striate.movies.folds import history_marks
from striate.readouts.kind import readout_kind
from striate.registry import SCORES
from striate.scoring.held_out import FLAGS
from striate.scoring.scores import noise_notes
from striate.storage import store_attributes
from striate.study.models import Readout
from striate.study.schema import Selection
from striate.tables import read_table


def image_contents(results: Path, scores: Scores, trained: Mapping[str, str]) -> dict[str, Any]:
    """`trained` gives the weights of each network that the study trained."""
    methods: dict[str, list[str]] = {}
    weights, models = {}, scores.layers.model.unique()
    for model in models:
        runs = read_runs(results, model)
        heads = [run for run in runs if run.source.adapts]
        for run in [max(runs, key=lambda run: run.source.weights is not None), *heads[:1]]:
            fit = store_attributes(run.fit_path(results, run.layers[0].name))
            methods.setdefault(model_kind(run.source).method(run.layers, run.readout, fit["family"]), []).append(model)
            weights[model] = fit["files_sha256"]
    assert scores.resamples
    bests = [scores.best(Selection(model=model), heads=True) for model in models]
    return {
        "weights": {model: digests for model, digests in weights.items() if digests},
        "trained": [
            {"model": model, **read_table(Path(path).with_name("history.csv")).to_dict("records")[-1]}
            for model, path in trained.items()
        ],
        "methods": methods,
        "further_scores": {name: score.title or name for name, score in SCORES.items() if name != "r"},
        "n_folds": scores.resamples.by_fold.shape[1],
        "scope": scores.resamples.rows.iloc[0],
        "by_neuron": {key: scores.of_chosen(key) for key in bests if key},
        "side_not_converged": scores.resamples.table("tuned", "known_depth").n_not_converged.sum(),
        "flags": FLAGS,
        "noise_notes": noise_notes(scores.neurons.reset_index()),
    }


def movie_contents(recording: xr.Dataset, first_fit: xr.Dataset) -> dict[str, Any]:
    seen, history, kind = 0.0, first_fit.window["history"], readout_kind(Readout(**first_fit.readout))
    if "repeats_frames" in recording:
        clip, main = (
            history_marks(copies, np.arange(history - 1, len(copies)), history)
            for copies in (recording.repeats_copies.values, recording.copies.values)
        )
        seen = np.isin(clip, main).mean()
    words = kind.in_words("gaussian" if kind.family == "gaussian" else "poisson").replace("images", "bins")
    return {"clip_seen": seen, "bins": first_fit.sizes, "readout_in_words": words}
