"""The memory, disk and time that jobs need, from the size of the data."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path

import psutil

from striate.errors import StriateError
from striate.features.source import Layer
from striate.pipeline.runs import Run
from striate.pipeline.survey import Survey
from striate.study.schema import BaseStudy, Study

LIBRARIES_MB = 1200
BASE_MINUTES = 15


@dataclass(frozen=True)
class Needs:
    mem_mb: int
    disk_mb: int = 100
    minutes: float = BASE_MINUTES


def _megabytes(count: float) -> int:
    return ceil(count / 1e6)


def _responses_mb(data: Survey) -> int:
    """The trials, and the several working copies that fitting or scoring makes."""
    return _megabytes(8 * data.n_images * data.n_neurons * (3 * data.n_repeats + 6))


def table_needs(data: Survey, n_fits: int) -> Needs:
    rows = n_fits * data.n_neurons
    return Needs(LIBRARIES_MB + _responses_mb(data) + _megabytes(1500 * rows), minutes=BASE_MINUTES + rows // 10**4)


def with_resamples(needs: Needs, data: Survey, resamples: int) -> Needs:
    """The bootstrap holds a weight for each test image, and some twenty sums for each neuron."""
    return replace(needs, mem_mb=needs.mem_mb + _megabytes(8 * resamples * (data.n_images + 20 * data.n_neurons)))


def recording_needs(data: Survey) -> Needs:
    images = _megabytes(4 * data.n_images * prod(data.image_shape))
    return Needs(LIBRARIES_MB + _responses_mb(data) + min(2 * images, 8000), images + 100, BASE_MINUTES + images // 500)


def stimuli_needs(data: Survey, size: int, colour: bool) -> Needs:
    images = _megabytes(4 * data.n_images * size**2 * (3 if colour else 1))
    return Needs(LIBRARIES_MB + 2 * images, images + 10, BASE_MINUTES + data.n_images // 5000)


def block_needs(study: Study, data: Survey, run: Run, layers: Sequence[Layer]) -> Needs:
    """For extraction and fitting alike: if a fit needed more, Snakemake would let activations pile up."""
    widest, total = max(layer.n_features for layer in layers), sum(layer.n_features for layer in layers)
    split = study.dataset.split
    train = 1 - split.test_share - split.validation if split else 0.64
    # Training rows are float32 and also 8-bit, and the others float16. Adam adds a transposed copy and its own state.
    fitting = widest * data.n_images * (2 + 3 * train) + min(widest, 2**14) * data.n_images * 4
    dense = run.readout.solver == "adam" or run.readout.kind != "lasso"
    if dense:
        fitting += widest * (8 * data.n_images + 60 * data.n_neurons)
    if run.readout.kind == "ridge":
        fitting += 24 * min(widest, train * data.n_images) ** 2
    extracting = stimuli_needs(data, run.source.size, run.source.colour).disk_mb + _megabytes(1500 * total)
    slowness = 400 if run.readout.solver == "adam" else 30 if dense else 6 if run.readout.penalty == "auto" else 1
    slowness += 6 * ("tuned" in run.audit)
    neurons = data.n_neurons + 3 * study.audit.known_depth * ("known_depth" in run.audit)
    work = data.n_images * (total + 20_000 * len(layers)) * (1 + slowness * neurons / 166)
    return Needs(
        LIBRARIES_MB + max(extracting, _megabytes(fitting) + _responses_mb(data)),
        _megabytes(2 * total * data.n_images) + 100,
        BASE_MINUTES + work / 1e9,
    )


def core_needs(data: Survey, run: Run, layer: Layer) -> Needs:
    maps = _megabytes(4 * 256 * (20 * layer.n_features + data.n_neurons * layer.n_features / 16))
    epochs = layer.parameters["epochs"] * layer.parameters["members"]
    work = data.n_images * layer.n_features * epochs * (1 + data.n_neurons / 500)
    memory = stimuli_needs(data, run.source.size, False).mem_mb + _responses_mb(data) + maps
    return Needs(memory, minutes=BASE_MINUTES + work / 2e8)


def machine_memory_mb() -> int:
    return _megabytes(psutil.virtual_memory().total)


def refuse_beyond_limits(study: BaseStudy, what: str, needs: Needs, local: bool) -> None:
    """On a cluster, this machine's size says nothing, so only limits that the study states apply."""
    memory = study.limits.memory_gb or (machine_memory_mb() / 1000 if local else None)
    disk = study.limits.disk_gb or shutil.disk_usage(Path.cwd()).free / 1e9
    for kind, needed, limit in (("memory", needs.mem_mb, memory), ("disk", needs.disk_mb, disk)):
        if limit and needed > 1000 * limit:
            raise StriateError(
                f"{what} needs about {needed / 1000:,.1f} GB of {kind}, but the limit is {limit:,.1f} GB. "
                f'Make the study smaller ("sizes", "layers" and "resamples"; for movies, "train_bins"), or set '
                f'"limits: {{{kind}_gb: ...}}" if the jobs will have more.'
            )


def gpu_count() -> int:
    """Asks torch, which is slow to import, only where there is an NVIDIA driver."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not shutil.which("nvidia-smi"):
        return 0
    import torch

    return torch.cuda.device_count()
