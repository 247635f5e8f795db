"""The memory, disk and time that jobs need, from the size of the data."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, prod
from pathlib import Path

from striate.errors import StriateError
from striate.models.kind import TrainedKind, model_kind
from striate.models.runs import Run
from striate.pipeline import machine
from striate.pipeline.sizes import MovieSize, RecordingSize
from striate.readouts.kind import readout_kind
from striate.study.movie import MovieModel, MovieStudy
from striate.study.schema import BaseStudy, Study

_LIBRARIES_MB = 1200
_SPARE_MINUTES = 15


@dataclass(frozen=True)
class Resources:
    purpose: str
    mem_mb: int
    disk_mb: int = 100
    work: float = 0  # in minutes, generously, beyond the spare ones that every job is given

    @property
    def runtime(self) -> float:
        return _SPARE_MINUTES + self.work


def _megabytes(count: float) -> int:
    return ceil(count / 1e6)


def _responses_mb(data: RecordingSize) -> int:
    """The trials, and the several working copies that fitting or scoring makes."""
    return _megabytes(8 * (4 * data.n_trials + (4 + 2 * data.n_folds) * data.n_responses))


def for_tables(data: RecordingSize, n_fits: int, resamples: int) -> Resources:
    """The bootstrap holds a weight for each test image, and some forty sums for each neuron."""
    rows, bootstrap = (
        n_fits * data.n_neurons,
        8 * resamples * (3 * data.n_images + 40 * data.n_neurons + 14 * n_fits * (1 + data.n_groups)),
    )
    memory = _LIBRARIES_MB + _responses_mb(data) + _megabytes(1500 * rows + bootstrap)
    return Resources("Scoring", memory, work=rows // 10**4)


def for_recording(data: RecordingSize) -> Resources:
    images = _megabytes(4 * data.n_images * prod(data.image_shape))
    memory = _LIBRARIES_MB + _responses_mb(data) + min(2 * images, 8000)
    return Resources("Reading the recording", memory, images + 100, images // 500)


def for_stimuli(data: RecordingSize, size: int, colour: bool) -> Resources:
    images = _megabytes(4 * data.n_images * size**2 * (3 if colour else 1))
    return Resources(f"Resizing to {size} px", _LIBRARIES_MB + 2 * images, images + 10, data.n_images // 5000)


def for_block(study: Study, data: RecordingSize, run: Run) -> Resources:
    """For extraction and fitting alike: if a fit needed more, Snakemake would let activations pile up."""
    purpose, stimuli = f"Fitting {run.model} ({run.name})", for_stimuli(data, run.source.size, run.source.colour)
    if isinstance(kind := model_kind(run.source), TrainedKind):
        memory, work = kind.cost(run.layers[0], data.n_images, data.n_neurons)
        responses = data.n_images * data.n_neurons if kind.joins_cohorts else data.n_responses
        memory += 8 * responses * (3 * data.n_repeats + 4 + 2 * data.n_folds)
        return Resources(purpose, stimuli.mem_mb + _megabytes(memory), work=work * data.n_folds)
    widest, total = max(layer.n_features for layer in run.layers), sum(layer.n_features for layer in run.layers)
    split, readout = study.dataset.split, readout_kind(run.readout)
    share = 1 - split.test_share - split.validation_share if split else 0.64
    train = 1 if data.n_folds > 1 or run.readout.refit else share
    # Training rows are float32 and also 8-bit, and the others float16.
    fitting = widest * data.cohort_images * (2 + 3 * train) + min(widest, 2**14) * data.n_images * 4
    fitting += readout.working_bytes(widest, data.cohort_images, data.n_neurons)
    extracting = stimuli.disk_mb + _megabytes(1500 * total)
    slowness = readout.slowness() + (6 if "tuned" in run.audit else 0)
    neurons = data.n_neurons + (3 * study.audit.known_depth if "known_depth" in run.audit else 0)
    return Resources(
        purpose,
        _LIBRARIES_MB + max(extracting, _megabytes(fitting) + _responses_mb(data)),
        _megabytes(2 * total * data.n_images) + 100,
        data.n_images * (total + 20_000 * len(run.layers)) * (1 + data.n_folds * slowness * neurons / 166) / 1e9,
    )


def for_movie(data: MovieSize) -> Resources:
    stored_mb = _megabytes(4 * data.n_bins * prod(data.shape) + 8 * data.n_counts)
    return Resources("Holding the movie", _LIBRARIES_MB + 4 * stored_mb, stored_mb + 100, data.n_bins / 50_000)


def for_fold(study: MovieStudy, data: MovieSize, model: MovieModel) -> Resources:
    bins = min(study.folds.train_bins, data.n_bins)
    width = 2 * study.window.history * prod(map(min, model.size or study.window.size, data.shape))
    memory, work = 24 * (bins + study.folds.test_bins) * width + 16 * width**2, bins / 1e6
    if model.name == "rbf_svm":
        memory, work = memory + 8 * bins**2 + 16 * 2048 * bins + 4 * 10**8, bins**2 / 1e8
    return Resources(f"Fitting {model.called}", for_movie(data).mem_mb + _megabytes(memory), work=data.n_neurons * work)


def refuse_beyond_limits(study: BaseStudy, jobs: Iterable[Resources], local: bool) -> None:
    """On a cluster, this machine's size says nothing, so only limits that the study states apply."""
    memory = study.limits.memory_gb or (machine.memory_mb() / 1000 if local else None)
    disk = study.limits.disk_gb or shutil.disk_usage(Path.cwd()).free / 1e9
    for job in sorted(jobs, key=lambda job: -job.mem_mb):
        for kind, needed, limit in (("memory", job.mem_mb, memory), ("disk", job.disk_mb, disk)):
            if limit and needed > 1000 * limit:
                raise StriateError(
                    f"{job.purpose} needs about {needed / 1000:,.1f} GB of {kind}, but the limit is {limit:,.1f} GB. "
                    f'Make the study smaller ("sizes", "layers" and "resamples"; for movies, "train_bins"), or set '
                    f'"limits: {{{kind}_gb: ...}}" if the jobs will have more.'
                )
