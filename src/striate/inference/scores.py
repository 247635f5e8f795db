"""A study's scores by layer and neuron, and the choice of the best layer."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from striate.features.source import ADAPTED
from striate.inference.resamples import CHOSEN, Resamples
from striate.registry import SCORES
from striate.scoring.bootstrap import Estimate
from striate.scoring.populations import FIXED
from striate.storage import open_store
from striate.study.schema import Selection
from striate.tables import read_table

CONTROLS = ("random", "single_relu")
RUN = ["model", "variant", "size"]
LAYER = [*RUN, "layer"]
_MOST_NEURONS = 0.9
_CORRELATIONS = ["r", "r_validation", "r_single_trial"]
_ABOUT = ["n_features", "receptive_field", "k", "c", "alpha", "stages", "members"]


class Key(NamedTuple):
    """One layer, over all its seeds."""

    model: str
    variant: str
    size: int
    layer: str


class Scores:
    """Every layer is judged on the same neurons: those that `neurons` marks as scored.

    An undefined r for such a neuron means a constant prediction. It counts as 0, and is counted:
    dropping it would flatter the layers that fail on the hardest neurons.
    """

    def __init__(
        self, tables: Sequence[pd.DataFrame], neurons: pd.DataFrame, resamples: Resamples | None = None
    ) -> None:
        self.resamples = resamples
        self.neurons = neurons.set_index("neuron")
        self.scored = self.neurons.index[self.neurons.scored]
        self.table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=LAYER)
        self._by_neuron: dict[str, pd.DataFrame] = {}

    @classmethod
    def read(cls, tables: Sequence[Path], neurons: Path, resamples: Sequence[Path] = ()) -> Self:
        joined = Resamples.join([Resamples.from_dataset(open_store(path)) for path in resamples]) if resamples else None
        return cls([read_table(path) for path in tables], read_table(neurons), joined)

    def by_neuron(self, score: str = "r") -> pd.DataFrame:
        """A row for each layer, in the study's order, and a column for each neuron; seeds are averaged."""
        if score not in self._by_neuron:
            table = self.table
            values = table[score].fillna(0) if score in _CORRELATIONS else table[score]
            if score == "ccnorm":
                ceilings = table.neuron.map(self.neurons.r_ceiling[self.neurons.r_ceiling > 0])
                values = table.r.fillna(0) / ceilings.where(table.feve.notna())
            means = values.groupby([table[name] for name in (*LAYER, "neuron")], sort=False).mean()
            # The choice of a layer may depend on nothing about the test images, not even who has any.
            neurons = self.neurons.index[self.neurons.validated] if score == "r_validation" else self.scored
            order = pd.MultiIndex.from_frame(table[LAYER].drop_duplicates())
            self._by_neuron[score] = means.unstack("neuron").reindex(index=order, columns=neurons)
        return self._by_neuron[score]

    def of(self, key: Key, score: str = "r") -> pd.Series:
        table = self.by_neuron(score)
        return table.iloc[table.index.get_indexer([key])[0]]

    @cached_property
    def layers(self) -> pd.DataFrame:
        """Means over neurons. `best` is chosen on validation; `best_on_test` is only for comparison."""
        if self.table.empty:
            return self.table
        r = self.by_neuron()
        scored = self.table[self.table.neuron.isin(self.scored)]
        by_seed = scored.assign(r=scored.r.fillna(0)).groupby([*LAYER, "seed"], dropna=False).r.mean().groupby(LAYER)
        problems = self.table.assign(
            n_undefined=self.table.r.isna() & self.table.neuron.isin(self.scored),
            n_not_converged=self.table.status == "not_converged",
        ).groupby(LAYER)
        layers = pd.DataFrame(
            {
                "r": r.mean(axis=1),
                "r_sem": r.sem(axis=1),
                "r_sem_over_seeds": by_seed.sem(),
                "r_validation": self.by_neuron("r_validation").mean(axis=1),
                "feve_mean": self.by_neuron("feve").mean(axis=1),
                "feve_median": self.by_neuron("feve").median(axis=1),
                "ccnorm_mean": self.by_neuron("ccnorm").mean(axis=1),
                "n_neurons": len(self.scored),
                "n_with_feve": self.by_neuron("feve").count(axis=1),
                "n_seeds": by_seed.size(),
                **problems[["n_undefined", "n_not_converged"]].sum(),
                **problems[[name for name in _ABOUT if name in self.table]].first(),
            },
            index=r.index,
        ).reset_index()
        for flag, score in (("best", "r_validation"), ("best_on_test", "r")):
            winners = layers[score].fillna(-np.inf).groupby([layers[name] for name in RUN]).idxmax()
            layers[flag] = layers.index.isin(winners)
        return self._with_intervals(layers, self.resamples) if self.resamples else layers

    def estimate(self, key: Key, score: str = "r") -> Estimate:
        assert self.resamples
        return self.resamples.of(key, score=score)

    @property
    def ceiling(self) -> float:
        """The mean r of a perfect model. NaN if too many neurons lack one for it to stand beside the mean of all."""
        ceilings = self.neurons.r_ceiling[self.scored]
        return ceilings.mean() if ceilings.notna().mean() >= _MOST_NEURONS else np.nan

    @property
    def has_folds(self) -> bool:
        return "r_chosen" in self.table

    def chosen(self, best: Key, score: str = "r") -> Estimate:
        """As `estimate` for a run's best layer, but on images that had no part in choosing it."""
        assert self.resamples
        return self.resamples.chosen(best, score=score)

    def of_chosen(self, best: Key) -> pd.Series:
        """The same for each neuron's r."""
        if not self.has_folds:
            return self.of(best)
        rows = self.table.merge(pd.DataFrame([best])[RUN])
        return (rows.groupby("neuron").r_chosen.sum() / self.row(best).n_seeds).reindex(self.scored)

    def picks(self, rows: pd.DataFrame) -> list[Key]:
        """Of these rows of `layers`, the one that each fold chooses."""
        assert self.resamples
        keys = [Key(*name) for name in rows[LAYER].itertuples(index=False)]
        return pick(keys, self.resamples.by_fold[[self.resamples.place(key) for key in keys]])

    def best_row(self, best: Key) -> pd.Series:
        """As `row`, with the scores of `chosen`."""
        row = self.row(best).to_dict()
        if self.has_folds and self.resamples:
            row |= score_columns(self.resamples, best._replace(layer=CHOSEN))
            row |= {"r_sem": self.of_chosen(best).sem()}
            row["layer_by_fold"] = ", ".join(key.layer for key in self.picks(self.run_of(best)))
        return pd.Series(row)

    def _with_intervals(self, layers: pd.DataFrame, resamples: Resamples) -> pd.DataFrame:
        keys = [Key(*name) for name in layers[LAYER].itertuples(index=False)]
        intervals = pd.DataFrame(score_columns(resamples, key) for key in keys)
        draws = pd.DataFrame([self.estimate(key).values[1:] for key in keys])
        highest = draws.eq(draws.groupby([layers[name] for name in RUN]).transform("max"))
        shared = highest / highest.groupby([layers[name] for name in RUN]).transform("sum")
        intervals["p_best"] = shared.mean(axis=1)
        return pd.concat([layers[LAYER], intervals, layers.drop(columns=[*LAYER, "r"])], axis=1)

    def matching(self, selection: Selection, heads: bool = False) -> pd.DataFrame:
        """Its rows of `layers`. With no variant named, controls count only if the model has nothing else.

        A head has no place in its network's depth, so it counts only where `heads` are wanted.
        """
        rows = self.layers[self.layers.model == selection.model]
        if selection.variant is None:
            rows, own_heads = rows[rows.variant != ADAPTED], rows[rows.variant == ADAPTED]
            for control in reversed(CONTROLS):
                if (rows.variant != control).any():
                    rows = rows[rows.variant != control]
            rows = pd.concat([rows, own_heads]) if heads else rows
        for name, value in selection.model_dump(exclude_none=True).items():
            rows = rows[rows[name] == value]
        return rows

    def best(self, selection: Selection, heads: bool = False) -> Key | None:
        """The matching layer with the highest mean r on validation images; None if none was run."""
        rows = self.matching(selection, heads)
        return None if rows.empty else key_of(rows.loc[rows.r_validation.fillna(-np.inf).idxmax()])

    def run_of(self, key: Key) -> pd.DataFrame:
        """The rows of `layers` for every layer of this one's run."""
        return self.matching(Selection(model=key.model, variant=key.variant, size=key.size))

    def keys_of_run(self, key: Key) -> list[Key]:
        return [key._replace(layer=layer) for layer in self.run_of(key).layer]

    def row(self, key: Key) -> pd.Series:
        return self.layers.iloc[self.by_neuron().index.get_indexer([key])[0]]


def score_columns(resamples: Resamples, key: Key, analysis: str = "main", group: str = "") -> dict[str, Any]:
    """Every score with its interval, and the test against chance."""
    estimate = partial(resamples.of, key, analysis, group)
    columns = {name: value for score in SCORES for name, value in estimate(score).columns(score).items()}
    return columns | {"p_chance": estimate(FIXED).p_above(0)}


def pick(keys: Sequence[Key], validation: np.ndarray) -> list[Key]:
    """Each fold's choice, from the mean r of each (layer, fold) on validation images."""
    return [keys[place] for place in np.nan_to_num(validation, nan=-np.inf).argmax(0)]


def key_of(row: pd.Series | Mapping[Any, Any]) -> Key:
    return Key(row["model"], row["variant"], int(row["size"]), row["layer"])
