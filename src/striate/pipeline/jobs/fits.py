"""Extracting a block of layers, and fitting it. Both skip what is already there under the same key."""

import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from striate.features.source import Layer
from striate.pipeline.freshness import content_digest, fingerprint, remove_other_versions
from striate.pipeline.jobs import Context
from striate.pipeline.plan import FIT_CODE
from striate.pipeline.provenance import versions
from striate.pipeline.runs import Run, store_name
from striate.progress import log
from striate.storage import digest, open_store, remove, store_attributes, write_store


class LayerWork:
    """The layers of a run. Keys are made from content, so a touched or moved file refits nothing."""

    def __init__(self, job: Context, run: Run, analysis: str = "") -> None:
        self.job, self.run, self.analysis = job, run, analysis
        self.stimuli = job.results / "stimuli" / f"{run.source.stimuli}.zarr"
        self.recording = job.results / "recording.zarr"

    @cached_property
    def origin(self) -> dict:
        """What the activations are made from."""
        source = self.run.source
        settings = source.model_dump(
            mode="json", exclude={"weights": True, "code": True, "features": {"path"}}
        )
        if source.features:
            shown = digest(open_store(self.recording).get("stimulus_name", np.array([])).data.tolist())
        return {
            "source": settings | {"factory": source.factory and Path(source.factory).name},
            "files_sha256": [content_digest(path) for path in source.files],
            "stimuli_sha256": shown if source.features else store_attributes(self.stimuli)["sha256"],
        }

    def activations_key(self, layer: Layer) -> str:
        return digest(self.origin, layer.model_dump(), fingerprint("features"))

    def fit_key(self, layer: Layer) -> str:
        responses = store_attributes(self.recording)["responses_sha256"]
        return digest(
            self.activations_key(layer), responses, self.run.readout.model_dump(), fingerprint(*FIT_CODE)
        )

    def fit_path(self, layer: Layer) -> Path:
        return self.run.fit_path(self.job.results, layer.name, self.analysis)

    def activations_path(self, layer: Layer) -> Path:
        return self.job.activations / store_name(layer.name)

    def unfitted(self) -> list[Layer]:
        return [
            layer
            for layer in self.run.layers
            if store_attributes(self.fit_path(layer)).get("key") != self.fit_key(layer)
        ]

    def extract(self, layers: Sequence[Layer]) -> None:
        targets = [
            (layer, self.activations_path(layer), {"key": self.activations_key(layer), **self.origin})
            for layer in layers
            if store_attributes(self.activations_path(layer)).get("key") != self.activations_key(layer)
        ]
        if not targets:
            return
        from striate.compute import torch_device
        from striate.features.extract import build_extractor, precomputed_extractor
        from striate.features.store import write_activations
        from striate.recordings.names import Names

        started, device = time.perf_counter(), torch_device(self.job.device)
        source, wanted = self.run.source, [layer for layer, _, _ in targets]
        if source.features:
            recording = open_store(self.recording)
            names = recording.stimulus_name.values if "stimulus_name" in recording.coords else None
            known = Names("image", Path("the recording"), recording.sizes["stimulus"], names)
            extractor, images = precomputed_extractor(source, wanted, known)
        else:
            stimuli = open_store(self.stimuli)
            images, z_score = stimuli.images.values, (stimuli.attrs["mean"], stimuli.attrs["sd"])
            extractor = build_extractor(source, wanted, images.shape[1:3], device, z_score)
        write_activations(extractor, images, targets, device)
        log.info("%d layers extracted in %.1f s", len(targets), time.perf_counter() - started)

    def fit(self, keep_activations: bool = False) -> None:
        layers = self.unfitted()
        self.extract(self.run.layers if keep_activations else layers)
        for number, layer in enumerate(layers, 1):
            seconds = self._fit(layer)
            log.info("%s fitted in %.1f s (%d of %d)", layer.name, seconds, number, len(layers))
            if not keep_activations:
                remove(self.activations_path(layer))
        self.job.made += [self.fit_path(layer) / ".zattrs" for layer in self.run.layers]

    def _fit(self, layer: Layer) -> float:
        from striate.compute import torch_device
        from striate.features.store import Activations
        from striate.readouts.fit import fit_layer

        started, recording = time.perf_counter(), open_store(self.recording)
        activations = Activations(self.activations_path(layer))
        fit = fit_layer(activations, recording, self.run.readout, torch_device(self.job.device))
        seconds = time.perf_counter() - started
        attributes = self.origin | {
            "key": self.fit_key(layer),
            "layer": layer.model_dump(),
            "readout": self.run.readout.model_dump(),
            "responses_sha256": recording.responses_sha256,
            "simulated": recording.attrs.get("simulated", False),
            "device": self.job.device,
            "seconds": seconds,
            "versions": versions(),
        }
        write_store(fit.assign_attrs(attributes), self.fit_path(layer))
        return seconds


def extract_block(job: Context) -> None:
    work = LayerWork(job, Run(**job.settings["run"]))
    job.activations.mkdir(parents=True, exist_ok=True)
    remove_other_versions(job.activations)
    work.extract(work.run.layers if job.settings["keep"] else work.unfitted())


def fit_block(job: Context) -> None:
    LayerWork(job, Run(**job.settings["run"])).fit(job.settings["keep"])
