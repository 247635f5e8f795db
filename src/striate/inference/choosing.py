"""Predictions from whichever layer each fold chose on its own validation images.

One fold's validation images are another's test images. So the layer that is best over all folds has seen every test
image, and its own score flatters it. These predictions have not.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from striate.inference.scores import Key, Scores
from striate.models.runs import Run
from striate.registry import SCORES
from striate.scoring.bootstrap import Estimate
from striate.scoring.held_out import Predicted
from striate.scoring.populations import FIXED, Population
from striate.scoring.scores import Scorer
from striate.storage import open_store
from striate.study.schema import Selection, Statistics

Fits = Callable[[Run, str], xr.Dataset]  # opens a run's fit of a layer
Picks = Mapping[Population, Sequence[Key]]  # each fold's layer, for populations that do not overlap


def stored_fits(results: Path, analysis: str = "") -> Fits:
    return lambda run, layer: open_store(run.fit_path(results, layer, analysis))


def chosen_predictions(fits: Fits, scorer: Scorer, runs: Sequence[Run], picks: Picks) -> Iterator[list[Predicted]]:
    """For each seed in turn."""
    seeds = {key: [run for run in runs if run.holds(key)] for keys in picks.values() for key in keys}
    for seed in range(max(map(len, seeds.values()))):
        mixed: list[Predicted] = []
        for key, own in seeds.items():
            predicted = scorer.read(fits(own[seed % len(own)], key.layer))
            where = sum(np.outer([each == key for each in keys], who.members) for who, keys in picks.items())
            pairs = zip(scorer.cohorts, mixed or predicted, predicted, strict=True)
            mixed = [cohort.mix(before, new, np.asarray(where)) for cohort, before, new in pairs]
        yield mixed


def mean_over_seeds(scores: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.mean([seed[name] for seed in scores], 0) for name in scores[0]}


@dataclass
class Contest:
    """The choice among a whole study's models, variants, input sizes and layers."""

    scores: Scores
    fits: Fits
    runs: Sequence[Run]
    recording: xr.Dataset
    settings: Statistics

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.recording, self.settings)

    @cached_property
    def ranked(self) -> list[Key]:
        return self.ranking(heads=True)

    def ranking(self, heads: bool) -> list[Key]:
        """Each model's best layer, the best on validation images first."""
        chosen = [self.scores.best(Selection(model=model), heads) for model in self.scores.layers.model.unique()]
        return sorted(filter(None, chosen), key=lambda key: -np.nan_to_num(self.scores.row(key).r_validation))

    def entrants(self, *models: str) -> pd.DataFrame:
        """These models' rows of `layers`, controls aside."""
        return pd.concat(self.scores.matching(Selection(model=model), heads=True) for model in models)

    def picks(self, *models: str) -> list[Key]:
        """What each fold chooses among them."""
        return self.scores.picks(self.entrants(*models))

    def predictions(self, picks: Sequence[Key]) -> Iterator[list[Predicted]]:
        return chosen_predictions(self.fits, self.scorer, self.runs, {self.scorer.population: picks})

    def estimates(self, picks: Sequence[Key]) -> dict[str, Estimate]:
        """By the name of each score."""
        if len(set(picks)) == 1:
            return {name: self.scores.estimate(picks[0], name) for name in (*SCORES, FIXED)}
        who = self.scorer.population
        pooled = mean_over_seeds([who.scores(self.scorer.parts(each)) for each in self.predictions(picks)])
        return {name: Estimate(values, who.df(name)) for name, values in pooled.items()}
