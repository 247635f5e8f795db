"""`striate check`: what striate understood of a study, and what running it will take."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import numpy as np
import xarray as xr

from striate.cli.check_movie import check_movie
from striate.errors import listing
from striate.models.kind import TrainedKind, model_kind
from striate.models.runs import Run
from striate.pipeline.image_plan import ImagePlan
from striate.pipeline.movie_plan import MoviePlan
from striate.pipeline.planning import plan_study
from striate.pipeline.resources import refuse_beyond_limits
from striate.readouts.kind import readout_kind
from striate.recordings.cohorts import all_responses, cohorts_of, folds_of
from striate.recordings.loading import load_recording
from striate.recordings.split import SPLITS
from striate.recordings.store import describe
from striate.recordings.trials import choose_family
from striate.scoring.held_out import FLAGS
from striate.scoring.scores import Scorer, noise_notes
from striate.stimuli.geometry import crop_shape, resized_shape
from striate.study.load import load_study


def check_study(path: Path) -> Iterator[str]:
    plan = plan_study(load_study([path]))
    jobs = [plan.usual_resources, *plan.special_resources.values()]
    refuse_beyond_limits(plan.study, jobs, local=True)
    plan.refuse_too_much_to_keep()
    yield f"Study: {plan.study.study}"
    yield from _check_images(plan) if isinstance(plan, ImagePlan) else check_movie(cast(MoviePlan, plan))
    memory = max(job.mem_mb for job in jobs)
    yield f"Memory: about {memory / 1000:.1f} GB for the largest job"
    yield "No errors."


def _check_images(plan: ImagePlan) -> Iterator[str]:
    dataset, crop = plan.dataset, crop_shape(plan.data.image_shape, plan.study.dataset.framing)
    if all(file.exists() for file in dataset.files):
        yield from _recording(describe(load_recording(dataset, plan.study.groups), dataset), plan, crop)
    for model, runs in ((model, plan.runs_of(model)) for model in plan.models):
        variants = ", ".join(dict.fromkeys(run.source.variant for run in runs))
        fits = f"{sum(len(run.layers) for run in runs):,} fits; input {plan.inputs[model]}"
        is_trained = isinstance(model_kind(runs[0].source), TrainedKind)
        yield f"Model {model} ({variants}): {fits}" + ("" if is_trained else f"; {runs[0].readout.kind} readout")
        for run in runs:
            _try_weights(run, crop)
    yield from plan.chosen.account
    for omission in plan.chosen.omitted:
        yield "Note: left out of {model}, {what}: {why}".format(**omission)
    if missing := [name for name, wanted in plan.downloads.items() if not wanted.path.exists()]:
        yield f"To download: {listing(missing)}"

    blocks = sorted((plan.special_resources["fit", name].disk_mb for name in plan.blocks), reverse=True)
    cores = os.cpu_count() or 1
    yield f"Fits: {plan.n_fits:,}, each of {plan.data.n_neurons:,} neurons"
    kept, running = plan.kept_mb() / 1000, sum(blocks[:cores]) / 1000
    yield f"Disk: about {kept:.1f} GB kept, and up to {running:.1f} GB more while running on {cores} cores"


def _recording(recording: xr.Dataset, plan: ImagePlan, crop: tuple[int, int]) -> Iterator[str]:
    shape, cohorts = recording.image_shape, cohorts_of(recording)
    trials = all_responses(cohorts)
    kind = "colour" if len(shape) == 3 else "grey"
    yield f"Recording: {recording.title}"
    images = recording.sizes["stimulus"]
    yield f"Images: {images:,} {kind}, {shape[0]} x {shape[1]} px, cropped to {crop[0]} x {crop[1]}"
    yield f"Neurons: {recording.sizes['neuron']:,} ({listing(recording.neuron.values)})"
    family = choose_family(readout_kind(plan.study.readout).family, trials)
    shown = np.concatenate([np.isfinite(cohort.trials).sum(0).max(1) for cohort in cohorts])
    yield (
        f"Responses: {np.nanmin(trials):.4g} to {np.nanmax(trials):.4g}, {shown.min()} to {shown.max()} trials an "
        f"image, {family.capitalize()} readout"
    )
    notes = [line for line in recording.account if line.startswith("Note")]
    yield from (line for line in recording.account if line not in notes)
    for label in dict.fromkeys(["session", "subject", "probe", "family", "image_type", *recording.attrs["groups"]]):
        if label in recording.coords:
            yield f"Label {label}: {len(set(recording[label].values.astype(str)) - {''}):,} values"
    folds = folds_of(recording)
    counts = ", ".join(f"{len(rows):,} {name}" for name, rows in zip(SPLITS, folds[0], strict=True))
    if len(folds) > 1:
        counts = f"{len(folds)} folds, so that every image is tested once; in the first, {counts}"
    yield f"Split: {counts} ({recording.split_origin})"

    yield from notes
    scorer = Scorer(recording)
    scorer.refuse_if_none_scored()
    neurons = scorer.neurons
    for flag, group in neurons[~neurons.scored].groupby("flag"):
        yield f"Note: left out of means, for {FLAGS[str(flag)]}: {listing(group.neuron)}"
    for note in (*noise_notes(neurons), *recording.advice):
        yield f"Note: {note}"


def _try_weights(run: Run, crop: tuple[int, int]) -> None:
    if run.source.weights and run.source.weights.exists() and not run.source.adapts:
        from striate.compute import torch_device
        from striate.models.extractors import build_extractor

        build_extractor(run.source, run.layers, resized_shape(crop, run.source.size), torch_device("cpu"))
