"""Scoring a model's stored fits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from striate.inference.resamples import Resamples
from striate.inference.scores import Key, Scores, key_of
from striate.inference.significance import judge, paired_t
from striate.models.kind import DEFAULT_SIZE
from striate.models.runs import Run
from striate.scoring.scores import Scorer, subgroups
from striate.storage import open_store
from striate.study.schema import Selection


class Measured(NamedTuple):
    table: pd.DataFrame  # a row for each fit and neuron
    layers: pd.DataFrame
    resamples: Resamples


def measure(results: Path, scorer: Scorer, runs: Sequence[Run], folder: str = "") -> Measured:
    tables, by_seed = [], defaultdict(list)
    for run in runs:
        source = run.source
        for layer in run.layers:
            scores, population = scorer.scores(open_store(run.fit_path(results, layer.name, folder)))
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
    results: Path, main: Scorer, runs: Sequence[Run], best: set[Key]
) -> Iterator[tuple[str, str, Measured]]:
    if tuned := [run for run in runs if "tuned" in run.audit]:
        yield "tuned", "", measure(results, main, tuned, "tuned")
    if controlled := [run for run in runs if "known_depth" in run.audit]:
        for kind, neurons in open_store(results / "known_depth.zarr").load().groupby("kind"):
            yield "known_depth", str(kind), measure(results, Scorer(neurons, main.settings), controlled, "known_depth")
    at_best = [run.only(key.layer) for run in runs for key in best if run.holds(key)]
    for label, group, part in subgroups(main.recording):
        yield label, group, measure(results, Scorer(part, main.settings), at_best)


def score_model(results: Path, scorer: Scorer, runs: Sequence[Run]) -> tuple[pd.DataFrame, Resamples]:
    """The scores of each fit and neuron, and the population's under every resample and further analysis."""
    main = measure(results, scorer, runs)
    best = {key_of(row) for _, row in main.layers[main.layers.best].iterrows()}
    parts = [("main", "", main), *_side_analyses(results, scorer, runs, best)]
    rows = pd.concat([part.resamples.rows.assign(analysis=name, group=group) for name, group, part in parts])
    return main.table, Resamples(rows, np.concatenate([part.resamples.values for _, _, part in parts]))


def layer_to_refit(runs: Sequence[Run], scores: Scores) -> Run:
    """The best layer: at the paper's input size if the model was run at it, and for a control at its first seed."""
    model = runs[0].model
    best = scores.best(Selection(model=model, size=DEFAULT_SIZE)) or scores.best(Selection(model=model))
    assert best
    return next(run for run in runs if run.holds(best)).only(best.layer)


def compare_families(results: Path, scorer: Scorer, run: Run) -> pd.DataFrame:
    """The paper's check that a Gaussian readout of the best layer does as well as a Poisson one."""
    gaussian, own = (measure(results, scorer, [run], folder) for folder in ("gaussian", ""))
    first, second = (each.table.r[scorer.scored].fillna(0) for each in (gaussian, own))
    row = {
        **key_of(own.table.iloc[0])._asdict(),
        "family": own.table.family.iloc[0],
        "r": second.mean(),
        "r_gaussian": first.mean(),
    }
    difference = judge([gaussian.resamples.at(0) - own.resamples.at(0)], scorer.settings.margin)
    return pd.DataFrame([row | paired_t(first, second)._asdict()]).join(difference)
