"""Scoring each model's fits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from striate.inference.resamples import Resamples
from striate.inference.scores import Key, Scores, key_of
from striate.pipeline.jobs import Context
from striate.pipeline.runs import Run
from striate.scoring.scores import Scorer, subgroups
from striate.storage import canonical_json, open_store, write_store
from striate.study.schema import Statistics


class Measured(NamedTuple):
    table: pd.DataFrame  # a row for each fit and neuron
    layers: pd.DataFrame
    resamples: Resamples


def describe_neurons(job: Context) -> None:
    job.write_table(Scorer(job.recording()).neurons, "neurons")


def measure(job: Context, scorer: Scorer, runs: Sequence[Run], folder: str = "") -> Measured:
    tables, by_seed = [], defaultdict(list)
    for run in runs:
        source = run.source
        for layer in run.layers:
            scores, population = scorer.scores(open_store(run.fit_path(job.results, layer.name, folder)))
            name = {"model": run.model, "variant": source.variant, "seed": source.seed, "size": source.size}
            about = {"n_features": layer.n_features, "receptive_field": layer.receptive_field}
            tables.append(pd.DataFrame({**name, "layer": layer.name, **scores, **about, **layer.parameters}))
            by_seed[Key(run.model, source.variant, source.size, layer.name)].append(population)
    table = pd.concat(tables, ignore_index=True)
    layers = Scores([table], scorer.neurons).layers
    about_layers = layers[[*Key._fields, "r_validation", "best", "n_neurons", "n_not_converged"]]
    rows = about_layers.merge(pd.Series(list(population), name="score"), how="cross")
    rows = rows.assign(df=scorer.df, over_sessions=scorer.population.over_sessions)
    values = [np.mean([seed[row.score] for seed in by_seed[key_of(row)]], 0) for _, row in rows.iterrows()]
    return Measured(table, layers, Resamples(rows, np.array(values)))


def _side_analyses(
    job: Context, main: Scorer, runs: Sequence[Run], best: set[Key]
) -> Iterator[tuple[str, str, Measured]]:
    if tuned := [run for run in runs if "tuned" in run.audit]:
        yield "tuned", "", measure(job, main, tuned, "tuned")
    if controlled := [run for run in runs if "known_depth" in run.audit]:
        for kind, neurons in open_store(job.results / "known_depth.zarr").load().groupby("kind"):
            yield "known_depth", str(kind), measure(job, Scorer(neurons, main.settings), controlled, "known_depth")
    at_best = [
        run.model_copy(update={"layers": [layer for layer in run.layers if key.layer == layer.name]})
        for run in runs
        for key in best
        if run.holds(key)
    ]
    for label, group, part in subgroups(main.recording):
        yield label, group, measure(job, Scorer(part, main.settings), at_best)


def score_model(job: Context) -> None:
    # The list of a model's current fits, by which they are loaded; others beside them are from earlier settings.
    job.write_text(canonical_json(job.settings["runs"]), "fits", job.name, "runs.json")
    runs = [Run(**run) for run in job.settings["runs"]]
    scorer = Scorer(job.recording(), Statistics(**job.settings["statistics"]))
    main = measure(job, scorer, runs)
    job.write_table(main.table, f"models/{job.name}")

    best = {key_of(row) for _, row in main.layers[main.layers.best].iterrows()}
    parts = [("main", "", main), *_side_analyses(job, scorer, runs, best)]
    rows = pd.concat([part.resamples.rows.assign(analysis=name, group=group) for name, group, part in parts])
    values = np.concatenate([part.resamples.values for _, _, part in parts])
    store = job.results / "resamples" / f"{job.name}.zarr"
    write_store(Resamples(rows, values).to_dataset().assign_attrs(simulated=job.simulated), store)
    job.made.append(store / ".zattrs")
