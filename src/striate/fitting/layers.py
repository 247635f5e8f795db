"""Extracting the layers of a run, and fitting them. Both skip what is already there under the same key."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.features.source import ImageList, Layer
from striate.fitting.stored import StoredFit, fitting_code
from striate.models.kind import Seen, Shown, TrainedKind, model_kind
from striate.models.runs import Run, store_name
from striate.progress import log
from striate.storage import content_digest, digest, is_whole, open_recording, open_store, remove, store_attributes
from striate.study.models import Readout

if TYPE_CHECKING:
    import xarray as xr

    from striate.readouts.fit import SplitRecording

# How each analysis changes a run's readout. "" is the run's own, and known_depth fits simulated neurons.
ANALYSES: dict[str, dict[str, Any]] = {
    "": {},
    "tuned": {"penalty": "auto", "solver": "exact"},
    "gaussian": {"family": "gaussian"},
    "known_depth": {},
}


def code_of_fits(run: Run, analysis: str = "") -> str:
    """It includes the code that sets up a fit, so that what an upgrade outdates is known before any job runs."""
    twins = ["striate.recordings.known_depth"] if analysis == "known_depth" else []
    return fitting_code(__name__, "striate.stimuli.preprocess", "striate.models.study_runs", *run.modules, *twins)


@dataclass
class LayerWork:
    run: Run
    results: Path
    activations: Path | None  # None for a model that is trained on the images themselves
    device: str = "cpu"
    forced: Collection[Path] = ()  # fits to make again, whatever their keys
    analyses: Sequence[str] = ()  # by default, the run's own and its audit's

    def __post_init__(self) -> None:
        source, self.analyses = self.run.source, self.analyses or ["", *self.run.audit]
        self.recording = self.results / "recording.zarr"
        self.stimuli = None if source.features else self.results / "stimuli" / f"{source.stimuli}.zarr"

    @cached_property
    def _images(self) -> ImageList:
        recording = open_recording(self.recording)
        names = recording.stimulus_name.values.tolist() if "stimulus_name" in recording.coords else None
        return ImageList.of(recording.sizes["stimulus"], names, recording.attrs)

    @cached_property
    def _origin(self) -> dict:
        """What the activations are made from."""
        source = self.run.source
        settings = source.model_dump(mode="json", exclude={"weights": True, "code": True, "features": {"path"}})
        shown = store_attributes(self.stimuli)["sha256"] if self.stimuli else digest(self._images.model_dump())
        return {
            "source": settings | {"factory": source.factory and Path(source.factory).name},
            "files_sha256": [content_digest(path) for path in source.files],
            "stimuli_sha256": shown,
        }

    def _readout(self, analysis: str) -> Readout:
        return self.run.readout.model_copy(update=ANALYSES[analysis])

    def _responses(self, analysis: str) -> Path:
        return self.results / "known_depth.zarr" if analysis == "known_depth" else self.recording

    def _stored(self, layer: Layer, analysis: str) -> StoredFit:
        made_from = self._origin | {"layer": layer.model_dump(), "readout": self._readout(analysis).model_dump()}
        if analysis == "known_depth":
            made_from |= {"simulated": True, "twins_sha256": store_attributes(self._responses(analysis))["sha256"]}
        path = self.run.fit_path(self.results, layer.name, analysis)
        return StoredFit(path, code_of_fits(self.run, analysis), store_attributes(self.recording), made_from)

    @cached_property
    def _due(self) -> dict[str, list[str]]:
        """The analyses still to fit, for the layers that have any."""
        due = {
            layer.name: [analysis for analysis in self.analyses if self._stored(layer, analysis).is_due(self.forced)]
            for layer in self.run.layers
        }
        return {name: analyses for name, analyses in due.items() if analyses}

    def extract(self, every: bool = False) -> None:
        """The layers that are still to fit, or else every one."""
        if not self.activations:
            return
        self.activations.mkdir(parents=True, exist_ok=True)
        targets = []
        for layer in (layer for layer in self.run.layers if every or layer.name in self._due):
            path = self.activations / store_name(layer.name)
            key = digest(self._origin, layer.model_dump(), fitting_code(__name__, self.run.source.kind.module))
            if not (store_attributes(path).get("key") == key and is_whole(path)):
                targets.append((layer, path, {"key": key, **self._origin}))
        if not targets:
            return
        import numpy as np

        from striate.compute import torch_device
        from striate.features.store import write_activations
        from striate.models.extractors import build_extractor

        started, device = time.perf_counter(), torch_device(self.device)
        source, layers = self.run.source, [layer for layer, _, _ in targets]
        if self.stimuli:
            stimuli = open_store(self.stimuli)
            images, z_score = stimuli.images.values, (stimuli.attrs["mean"], stimuli.attrs["sd"])
            extractor = build_extractor(source, layers, images.shape[1:3], device, z_score)
        else:
            images = np.arange(len(self._images.used)).reshape(-1, 1, 1, 1)
            extractor = model_kind(source).extractor(source, layers, Shown((1, 1), images=self._images), device)
        write_activations(extractor, images, targets, device)
        log.info("%d layers extracted in %.1f s", len(targets), time.perf_counter() - started)

    def _fitter(self, layer: Layer) -> Callable[["SplitRecording", Readout], "xr.Dataset"]:
        from striate.compute import torch_device
        from striate.features.store import Activations
        from striate.readouts.fit import StoredLayer

        kind, device = model_kind(self.run.source), torch_device(self.device)
        if self.activations:
            return StoredLayer(Activations(self.activations / store_name(layer.name)), device, layer.grids).fit
        assert isinstance(kind, TrainedKind)
        assert self.stimuli
        stimuli = open_store(self.stimuli)
        seen = Seen(self.run.source, stimuli.images.values, (stimuli.attrs["mean"], stimuli.attrs["sd"]))
        return partial(kind.train, seen, layer, device)

    def fit(self, keep_activations: bool = False) -> list[Path]:
        """Returns every fit of the run, new or not."""
        self.extract(keep_activations)
        if self._due:
            from striate.readouts.fit import SplitRecording

            kind, paths = model_kind(self.run.source), set(map(self._responses, self.analyses))
            as_one = isinstance(kind, TrainedKind) and kind.joins_cohorts
            splits = {path: SplitRecording(open_recording(path), as_one) for path in paths}
        for number, layer in enumerate(self.run.only(*self._due).layers, 1):
            first = started = time.perf_counter()
            fitter = self._fitter(layer)
            for analysis in self._due[layer.name]:
                fit = fitter(splits[self._responses(analysis)], self._readout(analysis))
                self._stored(layer, analysis).write(fit, device=self.device, seconds=time.perf_counter() - started)
                started = time.perf_counter()
            del fitter  # so that two layers are never in memory at once
            log.info("%s fitted in %.1f s (%d of %d)", layer.name, started - first, number, len(self._due))
            if self.activations and not keep_activations:
                remove(self.activations / store_name(layer.name))
        return [self._stored(layer, analysis).path for layer in self.run.layers for analysis in self.analyses]
