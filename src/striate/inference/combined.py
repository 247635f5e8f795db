"""The best prediction that a study can make: a weighted mean of several layers', of any of its models.

It answers another question than which layer is best, so it enters no comparison between layers or models.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from striate.errors import plural
from striate.inference.choosing import Contest
from striate.inference.scores import Key, key_of
from striate.inference.significance import judge
from striate.inference.words import Finding, interval
from striate.registry import SCORES
from striate.scoring.bootstrap import Estimate
from striate.scoring.held_out import HeldOut, Unscored
from striate.scoring.metrics import mean_of

MOST_OF_A_RUN, MOST_LAYERS = 6, 24  # that a fold considers
_PULL = 0.01  # toward equal weights, as a share of the least squared error: layers are alike, and validation is noisy


class Combined(NamedTuple):
    tables: dict[str, pd.DataFrame]
    finding: Finding


def _candidates(keys: Sequence[Key], validation: np.ndarray) -> list[Key]:
    """One fold's, by its own validation images."""
    ranked = pd.DataFrame(keys).iloc[np.argsort(-np.nan_to_num(validation, nan=-np.inf), kind="stable")]
    return [keys[row] for row in ranked.groupby(["model", "variant", "size"]).head(MOST_OF_A_RUN).index[:MOST_LAYERS]]


def _weights(cohorts: Sequence[HeldOut], fold: int, layers: Sequence[Sequence[Unscored]]) -> np.ndarray:
    """Non-negative, adding up to 1, and with the least squared error over all neurons, each in units of its own SD."""
    products = np.zeros((len(layers), len(layers)))
    for cohort, *own in zip(cohorts, *layers, strict=True):
        who = cohort.validated[fold]
        response = cohort.validation[fold].mean[:, who]
        errors = [each.validation[fold][:, who] - response for each in own]
        sd = np.sqrt(mean_of((response - mean_of(response)) ** 2))
        flat = np.nan_to_num([((each - mean_of(each)) / sd).ravel() for each in errors])
        products += flat @ flat.T
    # The least w' P w with sum(w) = 1 lies along the least w' P w - 2 sum(w).
    root = np.linalg.cholesky(products + (_PULL * products.diagonal().min() or 1) * np.eye(len(layers)))
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(layers))))[0]
    return weights / weights.sum()


def combine(contest: Contest) -> Combined | None:
    """Of every layer but the controls', at its first seed."""
    scores, scorer = contest.scores, contest.scorer
    assert scores.resamples
    keys = [key_of(row) for _, row in contest.entrants(*(key.model for key in contest.ranked)).iterrows()]
    if len(keys) < 2:
        return None
    by_fold = [_candidates(keys, each) for each in scores.resamples.by_fold[list(map(scores.resamples.place, keys))].T]
    read = {}
    for key in dict.fromkeys(key for own in by_fold for key in own):
        fit = contest.fits(next(run for run in contest.runs if run.holds(key)), key.layer)
        read[key] = [cohort.unscored(fit) for cohort in scorer.cohorts]
    weights = pd.DataFrame(0.0, range(len(read)), range(len(by_fold)))
    for fold, own in enumerate(by_fold):
        weights.loc[list(map(list(read).index, own)), fold] = _weights(scorer.cohorts, fold, [read[key] for key in own])

    predicted = [
        cohort.scored(cohort.weighted_mean(layers, weights.to_numpy()))
        for cohort, *layers in zip(scorer.cohorts, *read.values(), strict=True)
    ]
    parts, who = scorer.parts(predicted), scorer.population
    estimates = {name: Estimate(values, who.df(name)) for name, values in who.scores(parts).items()}
    gain = estimates["r"] - contest.estimates(contest.picks(*(key.model for key in contest.ranked)))["r"]
    outcome = judge([gain], contest.settings.margin).outcome.iloc[0]
    used = (
        pd.DataFrame(list(read))
        .join(weights)
        .melt(Key._fields, var_name="fold", value_name="weight")
        .query("weight > 0")
    )
    count = len(used.drop_duplicates(list(Key._fields)))
    row = {column: value for name in SCORES for column, value in estimates[name].columns(name).items()}
    neurons = scorer.neurons[[name for name in ("neuron", "session", "scored") if name in scorer.neurons]]
    tables = {
        "combined": pd.DataFrame([row | gain.columns("gain") | {"outcome": outcome, "n_layers": count}]),
        "combined_layers": used.sort_values(["fold", "weight"], ascending=[True, False]),
        "combined_neurons": neurons.assign(**scorer.by_neuron(parts)),
    }
    sentence = (
        f"For prediction alone, a weighted mean of {plural(count, 'layer')} reaches "
        f"r = {interval(estimates['r'], 'r')}, a change of {interval(gain)} from the best single one."
    )
    return Combined(tables, Finding("", "combined", outcome, "", sentence))
