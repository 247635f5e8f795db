"""From a study's `models` to its runs: one model, in one variant, with one seed and input size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from striate.errors import StriateError, suggestion
from striate.features.architectures import ARCHITECTURES, PUBLISHED_WEIGHTS, network_layers
from striate.features.gabor_grid import gabor_layers
from striate.features.source import Download, Layer, Source
from striate.stimuli.geometry import resized_shape
from striate.storage import digest
from striate.study.models import Model, Readout
from striate.study.schema import Study
from striate.training.recipes import Recipe, recipe_for

DEFAULT_SIZE = 40
DOWNLOADS = Path("resources/downloads")
BUILT_IN = ("pixels", "gabor", *ARCHITECTURES)


class Run(BaseModel):
    model: str  # its label in tables
    source: Source
    layers: list[Layer]
    readout: Readout

    @property
    def name(self) -> str:
        seed = "" if self.source.seed is None else f"-seed{self.source.seed}"
        return f"{self.source.variant}{seed}-{self.source.size}px"

    def fit_path(self, results: Path, layer: str, analysis: str = "") -> Path:
        """A secondary `analysis` of the same layer keeps its fits in a folder of its own."""
        return results / "fits" / self.model / self.name / analysis / store_name(layer)


def store_name(layer: str) -> str:
    return quote(layer, safe="") + ".zarr"


@dataclass
class Roster:
    """A study's runs, where their weights come from, and what had to be left out."""

    study: Study
    results: Path
    crop: tuple[int, int]
    runs: dict[tuple[str, str], Run] = field(default_factory=dict)
    downloads: dict[Path, Download] = field(default_factory=dict)
    training: dict[Path, Recipe] = field(default_factory=dict)
    omitted: list[dict[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for model in self.study.models:
            self._add(model)
        if not self.runs:
            reasons = "\n".join("{model}, {what}: {why}".format(**entry) for entry in self.omitted)
            raise StriateError(f"The study has nothing to fit.\n{reasons}")

    def _add(self, model: Model) -> None:
        if model.name not in BUILT_IN:
            raise StriateError(f'Unknown model "{model.name}". {suggestion(model.name, BUILT_IN)}')
        label = model.label or model.name
        for size in model.sizes or [DEFAULT_SIZE]:
            for source in self._sources(model, label, size):
                if layers := self._layers(model, label, source):
                    self._merge(Run(model=label, source=source, layers=layers, readout=self.study.readout))

    def _sources(self, model: Model, label: str, size: int) -> Iterator[Source]:
        if model.name in ("pixels", "gabor"):
            for control in model.controls:
                self._omit(label, control, "not applicable: this model has no learned weights.")
            for variant in model.variants:
                yield Source(name=model.name, variant=variant, size=size)
            return
        if model.weights != "random" and (weights := self._weights(model, label)):
            yield Source(name=model.name, variant="pretrained", size=size, weights=weights)
        for control in sorted({*model.controls, *(["random"] if model.weights == "random" else [])}):
            for seed in range(self.study.seeds):
                yield Source(name=model.name, variant=control, size=size, seed=seed, init=model.init)

    def _weights(self, model: Model, label: str) -> Path | None:
        if isinstance(model.weights, Path):
            if not model.weights.is_file():
                raise StriateError(
                    f'{label}: there is no checkpoint at {model.weights}. "weights" must be pretrained, '
                    "random, or a file's path relative to the study file."
                )
            return model.weights
        if download := PUBLISHED_WEIGHTS.get(model.name):
            self.downloads[DOWNLOADS / download.file] = download
            return DOWNLOADS / download.file
        if self.study.imagenet:
            recipe = recipe_for(model.name, self.study.imagenet)
            # Named by its recipe alone, so that no edit to striate throws away days of training.
            path = (
                self.results / "networks" / f"{model.name}-{digest(recipe.model_dump())[:8]}" / "weights.pt"
            )
            self.training[path] = recipe
            return path
        self._omit(
            label,
            "pretrained",
            "not run: its weights were never published. Set `imagenet: PATH` to train it, "
            "or give the model `weights: PATH`.",
        )
        return None

    def _layers(self, model: Model, label: str, source: Source) -> list[Layer]:
        shape = resized_shape(self.crop, source.size)
        if model.name == "pixels":
            return [Layer(name="pixels", shape=(*shape, 1), receptive_field=1)]
        if model.name == "gabor":
            return gabor_layers(source.variant, model.grid, shape)
        layers = network_layers(model.name, shape)
        names = [layer.name for layer in layers]
        for name in model.layers or ():
            if name not in names:
                raise StriateError(f'{model.name} has no layer "{name}". {suggestion(name, names)}')
        chosen = [layer for layer in layers if layer.name in (model.layers or names)]
        if empty := [layer.name for layer in chosen if not layer.n_features]:
            self._omit(label, ", ".join(empty), f"no output at {source.size} px.")
        return [layer for layer in chosen if layer.n_features]

    def _merge(self, run: Run) -> None:
        """Entries may share a label, so long as their rows in the tables cannot be confused."""
        for other in self.runs.values():
            if other.model != run.model:
                continue
            same_variant = other.source.variant == run.source.variant
            ignored = {"size", "seed"} if same_variant else {"size", "seed", "variant", "init", "weights"}
            if other.source.model_dump(exclude=ignored) != run.source.model_dump(exclude=ignored) or (
                other.name == run.name and other != run
            ):
                raise StriateError(
                    f'Two entries of "models" are both called "{run.model}" but differ. Give one a "label".'
                )
        self.runs[run.model, run.name] = run

    def _omit(self, model: str, what: str, why: str) -> None:
        entry = {"model": model, "what": what, "why": why}
        if entry not in self.omitted:
            self.omitted.append(entry)
