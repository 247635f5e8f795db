"""A movie study's scores over folds, cells and cortical layers, and the paper's claims beside them."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from striate.inference.significance import judge
from striate.scoring.bootstrap import Estimate, NeuronResamples
from striate.study.schema import Statistics

RESPONSIVE_AUC = 0.6
_LAYERS = {
    "II/III": ("ii/iii", "2/3", "23", "ii", "iii", "2", "3"),
    "IV": ("iv", "4"),
    "V": ("v", "5"),
    "VI": ("vi", "6"),
}


def by_cell(scores: pd.DataFrame) -> pd.DataFrame:
    """Means and SDs over the folds that gave a score. A constant prediction explains none of the PSTH."""
    if "r2" in scores:
        scores = scores.assign(r2=scores.r2.mask(scores.r2.isna() & scores.auc_repeats.notna(), 0))
    folds = scores.groupby(["model", "neuron"], sort=False)
    names = [name for name in ("auc", "auc_validation", "auc_repeats", "r2") if name in scores]
    return (
        folds[names].mean().join(folds[names].std().add_suffix("_sd")).assign(n_folds=folds.auc.count()).reset_index()
    )


class Population:
    """The scored cells that every model could be judged on, resampled as in a study with images."""

    def __init__(self, cells: pd.DataFrame, neurons: pd.DataFrame, settings: Statistics) -> None:
        self.models, self.settings = cells.model.unique().tolist(), settings
        self._cells = cells.pivot(index="neuron", columns="model")
        judged = self._cells.auc.notna().all(axis=1)
        self.neurons = neurons[neurons.scored & neurons.neuron.map(judged)].set_index("neuron")
        sessions = self.neurons.session.to_numpy() if "session" in neurons else None
        self.resamples = NeuronResamples(self.neurons.index.to_numpy(), sessions, settings.resamples)

    def of(self, model: str, score: str = "auc") -> pd.Series:
        if model == "oracle":
            return self.neurons[f"oracle_{score.removesuffix('_repeats')}"]
        return self._cells[score, model].reindex(self.neurons.index)

    def estimate(self, model: str, score: str = "auc") -> Estimate:
        return Estimate(self.resamples.pooled(self.of(model, score).to_numpy()), self.resamples.df)

    @property
    def has_repeats(self) -> bool:
        return "oracle_auc" in self.neurons

    def means(self) -> pd.DataFrame:
        rows = []
        for model in self.models + ["oracle"] * self.has_repeats:
            rows.append({"model": model, "n_neurons": len(self.neurons), "over_sessions": self.resamples.over_sessions})
            for score in ["auc"] * (model != "oracle") + ["auc_repeats", "r2"] * self.has_repeats:
                rows[-1] |= self.estimate(model, score).columns(score)
        return pd.DataFrame(rows)

    def pairs(self) -> pd.DataFrame:
        pairs = list(combinations(sorted(self.models, key=lambda model: -self.of(model).sum()), 2))
        gaps = [self.estimate(first) - self.estimate(second) for first, second in pairs]
        table = pd.DataFrame(pairs, columns=["model", "second_model"]).assign(
            n_higher=[(self.of(first) > self.of(second)).sum() for first, second in pairs],
            difference=[gap.value for gap in gaps],
        )
        return table.join(judge(gaps, self.settings.margin))

    def laminar(self) -> pd.DataFrame | None:
        """The oracle's AUC is on the repeated clip, and the models' on the test blocks."""
        if "layer" not in self.neurons:
            return None
        areas = pd.DataFrame({model: self.of(model) for model in self.models + ["oracle"] * self.has_repeats})
        long = areas.assign(layer=self.neurons.layer).melt("layer", var_name="model", value_name="auc").dropna()
        groups = long.assign(responsive=long.auc > RESPONSIVE_AUC).groupby(["layer", "model"])
        return groups.agg(
            n_neurons=("auc", "size"), auc=("auc", "mean"), share_responsive=("responsive", "mean")
        ).reset_index()


def compare_claims(claims: Sequence[Mapping[str, Any]], population: Population) -> pd.DataFrame:
    """The paper's recordings are not public, so no claim is ever comparable."""
    rows = []
    for claim in claims:
        ours = _layer_share(claim["layer"], population) if "layer" in claim else _two_models(claim, population)
        verdict = "not comparable" if ours else "not run"
        rows.append(
            {name: claim[name] for name in ("where", "claim", "published")} | {"ours": ours, "verdict": verdict}
        )
    return pd.DataFrame(rows)


def _two_models(claim: Mapping[str, Any], population: Population) -> str:
    if not set(claim["models"]) <= set(population.models) or population.neurons.empty:
        return ""
    first, second = map(population.of, claim["models"])
    higher = (first > second).sum()
    return f"higher in {higher} of {len(first)} cells; mean AUC {first.mean():.3f} against {second.mean():.3f}"


def _layer_share(layer: str, population: Population) -> str:
    if "layer" not in population.neurons:
        return ""
    names = population.neurons.layer.astype("str").str.lower().str.replace(r"^(layer|l)\s*|\s", "", regex=True)
    inside = names.str.replace("-", "/").isin(_LAYERS[layer])
    judges = {"RBF": "rbf_svm" in population.models and "rbf_svm", "oracle": population.has_repeats and "oracle"}
    shares = [
        f"{name} {np.mean(population.of(model)[inside] > RESPONSIVE_AUC):.0%}"
        for name, model in judges.items()
        if model and inside.any()
    ]
    return f"{', '.join(shares)} of {inside.sum()} cells" if shares else ""
