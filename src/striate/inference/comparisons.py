"""The tables that compare layers and models."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from striate.inference.scores import LAYER, RUN, Key, Scores, key_of
from striate.inference.significance import Paired, neuron_tests, paired_t

_SECOND = [f"second_{name}" for name in LAYER]


def _best_keys(scores: Scores) -> list[Key]:
    return [key_of(row) for _, row in scores.layers[scores.layers.best].iterrows()]


def best_layers(scores: Scores) -> pd.DataFrame:
    """Each run's layer chosen on validation, beside the test-set maximum, which is optimistic."""
    layers = scores.layers
    on_test = layers.loc[layers.best_on_test, [*RUN, "layer", "r"]]
    best = layers[layers.best].merge(on_test, on=RUN, suffixes=("", "_test_maximum"))
    return best.drop(columns=["best", "best_on_test"]).sort_values(
        "r_validation", ascending=False, kind="stable"
    )


def layers_against_best(scores: Scores) -> pd.DataFrame:
    rows = [
        (*key, best.layer, *paired_t(scores.of(key), scores.of(best)))
        for best in _best_keys(scores)
        for key in (best._replace(layer=layer) for layer in scores.run_of(best).layer)
        if key != best
    ]
    return pd.DataFrame(rows, columns=[*LAYER, "best_layer", *Paired._fields])


def models_in_pairs(scores: Scores) -> pd.DataFrame:
    rows = [
        (*first, *second, *paired_t(scores.of(first), scores.of(second)))
        for first, second in combinations(_best_keys(scores), 2)
    ]
    return pd.DataFrame(rows, columns=[*LAYER, *_SECOND, *Paired._fields])


def neurons_against_first_layer(scores: Scores) -> pd.DataFrame:
    """For each neuron, each later layer of a network against its first; for controls, the best layer only."""
    tables = []
    for best in _best_keys(scores):
        run = scores.run_of(best)
        if run.receptive_field.isna().all() and "k" in run:
            continue
        first = key_of(run.iloc[0])
        for layer in run.layer if best.variant == "pretrained" else [best.layer]:
            key = best._replace(layer=layer)
            if key != first:
                tests = neuron_tests(scores.of(key), scores.of(first), scores.neurons.n_test)
                tables.append(
                    pd.DataFrame({**key._asdict(), "first_layer": first.layer, **tests.reset_index()})
                )
    columns = [*LAYER, "first_layer", "neuron", "z", "p", "better", "worse"]
    return pd.concat(tables) if tables else pd.DataFrame(columns=columns)


def single_trials_against_lower_bound(scores: Scores, key: Key) -> tuple[pd.Series, Paired]:
    lower = scores.neurons.ceiling_lower[scores.scored].dropna()
    r = scores.of(key, "r_single_trial")[lower.index]
    return r, paired_t(r, lower)


def against_ceiling(scores: Scores) -> pd.DataFrame | None:
    """Each best layer on single trials, against the paper's bounds. None without repeats."""
    bounds = scores.neurons.loc[scores.scored, ["ceiling_lower", "ceiling_upper"]].dropna()
    if bounds.empty:
        return None
    rows = []
    for key in _best_keys(scores):
        r, test = single_trials_against_lower_bound(scores, key)
        rows.append({**key._asdict(), "r_single_trial": r.mean(), **bounds.mean(), **test._asdict()})
    return pd.DataFrame(rows)


def families(scores: Scores, gaussian: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each table holds one layer refitted with the Gaussian loss; a control's is its first seed."""
    rows = []
    for table in gaussian:
        key = key_of(table.iloc[0])
        own = scores.table.merge(table[[*LAYER, "seed"]].head(1))
        first, second = (t.set_index("neuron").r[scores.scored].fillna(0) for t in (table, own))
        rows.append(
            {**key._asdict(), "family": own.family.iloc[0], "r": second.mean(), "r_gaussian": first.mean()}
            | paired_t(first, second)._asdict()
        )
    return pd.DataFrame(rows)
