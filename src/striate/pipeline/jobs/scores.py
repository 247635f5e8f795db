"""Scoring each model's fits."""

from collections.abc import Iterator, Sequence

import pandas as pd

from striate.pipeline.jobs import Context
from striate.pipeline.runs import Run
from striate.scoring.scores import Scorer
from striate.storage import canonical_json, open_store, write_text


def describe_neurons(job: Context) -> None:
    scorer = Scorer(open_store(job.results / "recording.zarr"))
    job.write_table(scorer.neurons(), "neurons")


def score_runs(job: Context, runs: Sequence[Run], analysis: str = "") -> pd.DataFrame:
    """One row for each fit and neuron."""
    scorer = Scorer(open_store(job.results / "recording.zarr"))

    def tables() -> Iterator[pd.DataFrame]:
        for run in runs:
            source = run.source
            for layer in run.layers:
                scores = scorer.scores(open_store(run.fit_path(job.results, layer.name, analysis)))
                name = {
                    "model": run.model,
                    "variant": source.variant,
                    "seed": source.seed,
                    "size": source.size,
                }
                about = {"n_features": layer.n_features, "receptive_field": layer.receptive_field}
                yield pd.DataFrame({**name, "layer": layer.name, **scores, **about, **layer.parameters})

    return pd.concat(tables(), ignore_index=True)


def score_model(job: Context) -> None:
    # The list of a model's current fits, by which they are loaded; others beside them are from earlier settings.
    job.made.append(job.results / "fits" / job.name / "runs.json")
    write_text(job.made[-1], canonical_json(job.settings["runs"]))
    job.write_table(score_runs(job, [Run(**run) for run in job.settings["runs"]]), f"models/{job.name}")
