"""Extracting a block of layers, and fitting it. Both skip what is already there under the same key."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from striate.features.source import ImageList, Layer
from striate.pipeline.freshness import content_digest, fingerprint, remove_other_versions
from striate.pipeline.jobs import Context
from striate.pipeline.provenance import versions
from striate.pipeline.runs import Run, store_name
from striate.pipeline.steps import IMAGE_STEPS
from striate.progress import log
from striate.storage import digest, is_whole, open_store, remove, store_attributes, write_store
from striate.study.models import Readout

if TYPE_CHECKING:
    import xarray as xr

    from striate.readouts.fit import SplitRecording

Fitter = Callable[["SplitRecording", Readout], "xr.Dataset"]
# How each analysis departs from a run's own: the recording it fits, and changes to the readout.
_ANALYSES: dict[str, tuple[str, dict[str, Any]]] = {
    "": ("recording", {}),
    "tuned": ("recording", {"penalty": "auto", "solver": "exact"}),
    "gaussian": ("recording", {"family": "gaussian"}),
    "known_depth": ("known_depth", {}),
}


class Analysis(NamedTuple):
    folder: str
    recording: Path
    readout: Readout


class LayerWork:
    """The layers of a run. Keys are made from content, so a touched or moved file refits nothing."""

    step = "fit"

    def __init__(self, job: Context, run: Run, analyses: Sequence[str] | None = None) -> None:
        self.job, self.run = job, run
        self.stimuli = job.results / "stimuli" / f"{run.source.stimuli}.zarr"
        self.analyses = [
            Analysis(
                name, job.results / f"{_ANALYSES[name][0]}.zarr", run.readout.model_copy(update=_ANALYSES[name][1])
            )
            for name in analyses or ["", *run.audit]
        ]

    @cached_property
    def images(self) -> ImageList:
        recording = self.job.recording()
        names = recording.stimulus_name.values.tolist() if "stimulus_name" in recording.coords else None
        return ImageList.of(recording.sizes["stimulus"], names, recording.attrs)

    @cached_property
    def recordings(self) -> dict[Path, "SplitRecording"]:
        """All of them have the same split."""
        from striate.readouts.fit import SplitRecording

        return {path: SplitRecording(open_store(path)) for path in {each.recording for each in self.analyses}}

    @cached_property
    def origin(self) -> dict:
        """What the activations are made from."""
        source = self.run.source
        settings = source.model_dump(mode="json", exclude={"weights": True, "code": True, "features": {"path"}})
        shown = digest(self.images.model_dump()) if source.features else store_attributes(self.stimuli)["sha256"]
        return {
            "source": settings | {"factory": source.factory and Path(source.factory).name},
            "files_sha256": [content_digest(path) for path in source.files],
            "stimuli_sha256": shown,
        }

    def activations_key(self, layer: Layer) -> str:
        return digest(self.origin, layer.model_dump(), fingerprint("features", "compute.py"))

    def fit_key(self, layer: Layer, analysis: Analysis) -> str:
        responses = store_attributes(analysis.recording)["responses_sha256"]
        code = fingerprint(*IMAGE_STEPS[self.step].code)
        return digest(self.activations_key(layer), responses, analysis.readout.model_dump(), code)

    def fit_path(self, layer: Layer, analysis: Analysis) -> Path:
        return self.run.fit_path(self.job.results, layer.name, analysis.folder)

    def activations_path(self, layer: Layer) -> Path:
        return self.job.activations / store_name(layer.name)

    def unfitted(self) -> dict[str, list[Analysis]]:
        """By layer, for the layers that have any."""
        due = {
            layer.name: [
                analysis
                for analysis in self.analyses
                if store_attributes(self.fit_path(layer, analysis)).get("key") != self.fit_key(layer, analysis)
            ]
            for layer in self.run.layers
        }
        return {name: analyses for name, analyses in due.items() if analyses}

    def extract(self, every: bool) -> None:
        due = self.unfitted()
        targets = [
            (layer, path, {"key": key, **self.origin})
            for layer in self.run.layers
            for path, key in [(self.activations_path(layer), self.activations_key(layer))]
            if (every or layer.name in due) and not (store_attributes(path).get("key") == key and is_whole(path))
        ]
        if not targets:
            return
        from striate.compute import torch_device
        from striate.features.extract import build_extractor, precomputed_extractor
        from striate.features.store import write_activations

        started, device = time.perf_counter(), torch_device(self.job.device)
        source, wanted = self.run.source, [layer for layer, _, _ in targets]
        if source.features:
            extractor, images = precomputed_extractor(source, wanted, self.images)
        else:
            stimuli = open_store(self.stimuli)
            images, z_score = stimuli.images.values, (stimuli.attrs["mean"], stimuli.attrs["sd"])
            extractor = build_extractor(source, wanted, images.shape[1:3], device, z_score)
        write_activations(extractor, images, targets, device)
        log.info("%d layers extracted in %s", len(targets), self._took(time.perf_counter() - started))

    def _took(self, seconds: float) -> str:
        return f"{seconds:.1f} s on {self.job.threads} core" + "s" * (self.job.threads > 1)

    def fitter(self, layer: Layer) -> Fitter:
        from striate.compute import torch_device
        from striate.features.store import Activations
        from striate.readouts.fit import StoredLayer

        activations = Activations(self.activations_path(layer))
        return StoredLayer(activations, self.recordings[self.analyses[0].recording], torch_device(self.job.device)).fit

    def fit(self, keep_activations: bool = False) -> None:
        self.extract(keep_activations)
        due = self.unfitted()
        for number, layer in enumerate((layer for layer in self.run.layers if layer.name in due), 1):
            seconds = self._fit(layer, due[layer.name])
            log.info("%s fitted in %s (%d of %d)", layer.name, self._took(seconds), number, len(due))
            if not keep_activations:
                remove(self.activations_path(layer))
        self.job.made += [self.fit_path(layer, each) / ".zattrs" for layer in self.run.layers for each in self.analyses]

    def _fit(self, layer: Layer, analyses: Sequence[Analysis]) -> float:
        recordings = [self.recordings[analysis.recording] for analysis in analyses]
        first = started = time.perf_counter()
        fitter = self.fitter(layer)
        for analysis, recording in zip(analyses, recordings, strict=True):
            fit = fitter(recording, analysis.readout)
            attributes = self.origin | {
                "key": self.fit_key(layer, analysis),
                "layer": layer.model_dump(),
                "readout": analysis.readout.model_dump(),
                "responses_sha256": recording.attributes["responses_sha256"],
                "simulated": recording.attributes.get("simulated", False),
                "device": self.job.device,
                "seconds": time.perf_counter() - started,
                "versions": versions(),
            }
            write_store(fit.assign_attrs(attributes), self.fit_path(layer, analysis))
            started = time.perf_counter()
        return started - first


def extract_block(job: Context) -> None:
    job.activations.mkdir(parents=True, exist_ok=True)
    remove_other_versions(job.activations)
    LayerWork(job, Run(**job.settings["run"])).extract(job.settings["keep"])


def fit_block(job: Context) -> None:
    LayerWork(job, Run(**job.settings["run"])).fit(job.settings["keep"])
