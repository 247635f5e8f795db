"""One model of every cell, fitted on one fold. Everything that is learned sees training bins only."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

from striate.movies.features import Whitening, frame_features, with_history
from striate.movies.folds import Fold
from striate.movies.svm import fit_svms
from striate.movies.window import Box, box_around, evidence, find_centre, resized_centre
from striate.readouts.design import Design
from striate.readouts.kind import Problem, readout_kind
from striate.readouts.losses import Targets, loss_code
from striate.readouts.solution import Solution, penalty_for_refit
from striate.recordings.trials import choose_family
from striate.scoring.roc import auc
from striate.study.models import Readout
from striate.study.movie import Window

PAPERS_READOUT = Readout(family="poisson", link="exp")
_BY_NEURON = (
    "auc_validation",
    "penalty",
    "cost",
    "gamma",
    "peak_lag",
    "window_row",
    "window_column",
    "variance_kept",
    "components",
)


def fit_fold(
    recording: xr.Dataset, model: str, window: Window, fold: Fold, readout: Readout = PAPERS_READOUT
) -> xr.Dataset:
    """Predictions for the test bins and the repeated clip: rates from a GLM, probabilities from the SVM."""
    counts, history = recording.counts.values.astype(float), window.history
    clips = [recording[name].values for name in ("frames", "repeats_frames") if name in recording]
    clip_bins = np.arange(history - 1, len(clips[1])) if len(clips) > 1 else np.arange(0)
    spiked = [counts[bins] > 0 for bins in (fold.fit, fold.validation)]
    usable = np.all([each.any(0) & ((model != "rbf_svm") | ~each.all(0)) for each in spiked], 0)
    status = np.where(usable, "ok", np.where(counts[fold.train].any(0), "one_class", "silent")).astype("U13")

    prediction = np.full((len(fold.test) + len(clip_bins), len(status)), np.nan)
    values = {name: np.full(len(status), np.nan) for name in _BY_NEURON}
    box_shape = np.minimum(window.size, clips[0].shape[1:])
    filters = np.full((len(status), history, *box_shape), np.nan)
    for box, cells in _windows(recording, clips[0], counts, usable, window, fold):
        grey = clips[0][fold.train, *box].mean()
        main, *clip = (frame_features(frames[:, *box] - grey, model) for frames in clips)
        stacked = with_history(main, fold.train, history)
        whiten = Whitening.learn(stacked, window.components)
        if not whiten.axes.size:
            status[cells] = "blank_window"
            continue
        new = [with_history(main, fold.test, history), *(with_history(each, clip_bins, history) for each in clip)]
        solve = fit_svms if model == "rbf_svm" else partial(fit_glms, readout=readout)
        found = solve(whiten(stacked), counts[fold.train][:, cells], len(fold.fit), whiten(np.concatenate(new)))

        prediction[:, cells], status[cells] = found["prediction"], found.get("status", "ok")
        found |= {"window_row": box[0].start, "window_column": box[1].start, "variance_kept": whiten.variance_kept}
        found["components"] = whiten.axes.shape[1]
        found["auc_validation"] = auc(found["validation"], spiked[1][:, cells])
        if model == "linear":
            filters[cells] = (found["coef"] @ whiten.axes.T).reshape(-1, *filters.shape[1:])
            energy = (filters[cells] ** 2).sum((2, 3))
            found["peak_lag"] = np.where(energy.any(1), energy.argmax(1), np.nan)
        for name in values.keys() & found.keys():
            values[name][cells] = found[name]

    fit = xr.Dataset(
        {name: ("neuron", column) for name, column in (values | {"status": status}).items()},
        {"neuron": recording.neuron.values, "bin": fold.test, "train_bin": fold.train},
    ).assign(prediction=(("bin", "neuron"), prediction[: len(fold.test)]))
    if len(clip_bins):
        fit = fit.assign(repeats_prediction=(("repeats_bin", "neuron"), prediction[len(fold.test) :]))
        fit = fit.assign_coords(repeats_bin=clip_bins)
    return fit.assign(filter=(("neuron", "lag", "y", "x"), filters)) if model == "linear" else fit


def _windows(
    recording: xr.Dataset, frames: np.ndarray, counts: np.ndarray, usable: np.ndarray, window: Window, fold: Fold
) -> list[tuple[Box, list[int]]]:
    """Each window, with the cells that share it. Unless it is given, each session finds its own."""
    shape, cells = frames.shape[1:], np.flatnonzero(usable)
    if window.centre or (np.array(window.size) >= shape).all():
        centre = resized_centre(window.centre or (0, 0), recording.movie_shape, shape)
        return [(box_around(centre, window.size, shape), cells.tolist())] * bool(len(cells))
    maps = evidence(frames, counts, fold.train, window.history)
    sessions = recording.session.values[cells] if "session" in recording.coords else np.zeros(len(cells))
    boxes: dict[str, Box] = {}
    members: dict[str, list[int]] = defaultdict(list)
    for session in np.unique(sessions):
        box = box_around(find_centre(maps[cells[sessions == session]]), window.size, shape)
        boxes[str(box)] = box
        members[str(box)] += cells[sessions == session].tolist()
    return [(boxes[name], group) for name, group in members.items()]


def fit_glms(
    train: np.ndarray, counts: np.ndarray, n_fit: int, new: np.ndarray, readout: Readout = PAPERS_READOUT
) -> dict[str, Any]:
    """Choose each penalty on the training bins past `n_fit`, then refit on all."""
    kind = readout_kind(readout)
    loss = loss_code(choose_family(kind.family, counts[None]), readout.link)

    def solve(features: np.ndarray, n_train: int, penalty: Any) -> Solution:
        rows = np.arange(len(features))
        design = Design.from_array(features, rows[:n_train], rows[n_train:])
        learn, judge = (Targets.from_trials(part[None]) for part in (counts[:n_train], counts[n_train:]))
        trials = counts[None, :n_train]
        return kind.solve(Problem(design, features.shape[1:], learn, judge, trials, loss, penalty, torch.device("cpu")))

    trial = solve(train, n_fit, readout.penalty)
    final = solve(np.concatenate([train, new]), len(train), penalty_for_refit(trial.penalty))
    return {
        "prediction": final.prediction,
        "validation": trial.prediction,
        "coef": final.coef,
        "penalty": final.penalty,
        "status": np.where(trial.status == "not_converged", trial.status, final.status),
    }
