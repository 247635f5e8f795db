"""Each cell's scores, its oracles, and the state of each session."""

import numpy as np
import pandas as pd
import xarray as xr

from striate.scoring.metrics import correlation
from striate.scoring.roc import auc
from striate.study.movie import STATE_REPEATS

_HALVINGS = 20


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the rows that have a value."""
    return pd.DataFrame(values).mean().to_numpy()


def oracle_r2(repeats: np.ndarray) -> np.ndarray:
    """r^2 between the PSTHs of two random halves of (repeat, bin, neuron), averaged over such halvings."""
    rng = np.random.default_rng(0)
    halves = (np.array_split(rng.permutation(len(repeats)), 2) for _ in range(_HALVINGS))
    return _mean(np.array([correlation(*(repeats[half].mean(0) for half in pair)) ** 2 for pair in halves]))


def oracle_auc(repeats: np.ndarray) -> np.ndarray:
    """The other repeats' PSTH as the prediction of each trial."""
    total = repeats.sum(0)
    return _mean(np.array([auc(total - trial, trial > 0) for trial in repeats]))


def scored_repeats(recording: xr.Dataset, history: int) -> np.ndarray:
    """The clip from its first bin with a whole history, so that oracles and models face the same bins."""
    return recording.repeats_counts.values[:, history - 1 :]


def describe_cells(recording: xr.Dataset, min_rate: float, history: int) -> pd.DataFrame:
    labels = {name: values.values for name, values in recording.coords.items() if values.dims == ("neuron",)}
    rate = recording.counts.values.mean(0, dtype=float) * recording.bin_rate
    flag = np.select([rate == 0, rate <= min_rate], ["silent", "slow"], "ok")
    table = pd.DataFrame({"neuron": labels.pop("neuron"), **labels, "rate": rate, "flag": flag, "scored": flag == "ok"})
    if "repeats_counts" in recording:
        repeats = scored_repeats(recording, history)
        table = table.assign(oracle_r2=oracle_r2(repeats), oracle_auc=oracle_auc(repeats))
    return table


def cortical_state(recording: xr.Dataset, cells: pd.DataFrame, history: int) -> pd.DataFrame | None:
    """The first oracle in sliding windows of repeats, averaged over each session's scored cells."""
    if recording.sizes.get("repeat", 0) <= STATE_REPEATS:
        return None
    repeats = scored_repeats(recording, history)[..., cells.scored]
    starts = range(len(repeats) - STATE_REPEATS + 1)
    oracle = pd.DataFrame({start: oracle_r2(repeats[start : start + STATE_REPEATS]) for start in starts})
    sessions = cells.session[cells.scored].to_numpy() if "session" in cells else np.full(len(oracle), "all")
    state = oracle.groupby(sessions).mean().rename_axis(index="session", columns="first_repeat")
    return state.stack().rename("oracle_r2").reset_index()


def score_fit(fit: xr.Dataset, recording: xr.Dataset) -> pd.DataFrame:
    """`auc` is on the test blocks; `auc_repeats`, `r_psth` and `r2` are on the repeated clip."""
    area = auc(fit.prediction.values, recording.counts.values[fit.bin.values] > 0)
    table = pd.DataFrame({"neuron": fit.neuron.values, "auc": area})
    if "repeats_prediction" in fit:
        prediction, repeats = (
            fit.repeats_prediction.values,
            recording.repeats_counts.values[:, fit.repeats_bin.values],
        )
        r = correlation(prediction, repeats.mean(0))
        table = table.assign(auc_repeats=_mean(auc(prediction, repeats > 0)), r_psth=r, r2=r**2)
    table = table.assign(**{str(name): values.values for name, values in fit.items() if values.dims == ("neuron",)})
    undefined = table.auc.isna() & table.status.isin(["ok", "empty"])
    return table.assign(status=table.status.mask(undefined, "one_class_in_test"))
