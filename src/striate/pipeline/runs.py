"""From a study's `models` to its runs: one model, in one variant, with one seed and input size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from striate.errors import StriateError, listing
from striate.features.source import Download, Layer, Source
from striate.pipeline.catalogue import Entry
from striate.pipeline.survey import Survey
from striate.stimuli.geometry import crop_shape, resized_shape
from striate.storage import digest
from striate.study.load import in_words
from striate.study.models import WITHOUT_WEIGHTS, Model, Readout
from striate.study.schema import Study
from striate.training.recipes import Recipe, recipe_for

DOWNLOADS = Path("resources/downloads")


class Run(BaseModel):
    model: str  # its label in tables
    source: Source
    layers: list[Layer]
    readout: Readout
    audit: list[str] = []  # the further analyses of its layers: tuned, known_depth

    @property
    def name(self) -> str:
        seed = "" if self.source.seed is None else f"-seed{self.source.seed}"
        return f"{self.source.variant}{seed}" + (f"-{self.source.size}px" if self.source.size else "")

    def holds(self, key: tuple[str, str, int, str]) -> bool:
        """Whether the key's model, variant and size are this run's."""
        return (self.model, self.source.variant, self.source.size) == key[:3]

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
    data: Survey
    runs: dict[tuple[str, str], Run] = field(default_factory=dict)
    downloads: dict[Path, Download] = field(default_factory=dict)
    training: dict[Path, Recipe] = field(default_factory=dict)
    omitted: list[dict[str, str]] = field(default_factory=list)
    account: dict[str, None] = field(default_factory=dict)  # lines on how the models' own files were read

    def __post_init__(self) -> None:
        crop = crop_shape(self.data.image_shape, self.study.dataset.framing)
        for model in self.study.models:
            entry = Entry(model, self.data.white, self.data.images)
            if model.readout and not model.label and (kind := self._readout(model).kind) != self.study.readout.kind:
                entry.label += f"_{kind}"
            for size in entry.sizes:
                for source in self._sources(entry, size):
                    self._add(entry, source, resized_shape(crop, size))
        if not self.runs:
            reasons = "\n".join("{model}, {what}: {why}".format(**entry) for entry in self.omitted)
            raise StriateError(f"The study has nothing to fit.\n{reasons}")
        self.networks = [model for model in dict.fromkeys(model for model, _ in self.runs) if self._plan_audit(model)]

    def _readout(self, model: Model) -> Readout:
        """A model's own settings go on top of the study's, unless they are for another kind of readout."""
        own, shared = model.readout, self.study.readout
        if model.name == "ladder":  # it has its own readout, and must not be retrained for a change of penalty
            return Readout(family=shared.family)
        if own is None or ("kind" in own.model_fields_set and own.kind != shared.kind):
            return own or shared
        try:
            return Readout(**shared.model_dump() | own.model_dump(exclude_unset=True))
        except ValidationError as error:
            raise StriateError(f"The readout of {model.name}, on top of the study's: {in_words(error)}") from None

    def _plan_audit(self, model: str) -> bool:
        """Give a network's main runs their further analyses: at the sizes that have controls, or else at all."""
        runs = [run for run in self.runs.values() if run.model == model]
        variants = {run.source.variant for run in runs}
        variant = next((name for name in ("pretrained", "random") if name in variants), None)
        main = [run for run in runs if run.source.variant == variant and not run.source.seed and len(run.layers) > 1]
        if not main:
            return False
        controls = {run.name: len({o.source.variant for o in runs if o.source.size == run.source.size}) for run in main}
        for run in main:
            if controls[run.name] == max(controls.values()):
                tuned = self.study.audit.tuned_penalty and run.readout.penalty != "auto"
                run.audit = ["tuned"] * tuned + ["known_depth"] * bool(self.study.audit.known_depth)
        return True

    def _sources(self, entry: Entry, size: int) -> Iterator[Source]:
        model = entry.model
        if model.features or model.name in WITHOUT_WEIGHTS:
            for control in model.controls:
                self._omit(entry, control, "not applicable: striate has no weights of this model to randomise.")
            if model.name == "ladder":
                yield from (entry.source("trained", size, seed=seed) for seed in range(self.study.seeds))
                return
            for variant in ["precomputed"] if model.features else model.variants:
                yield entry.source(variant, size)
            return
        if model.weights != "random":
            weights = self._weights(entry)
            if weights or model.factory:
                yield entry.source("pretrained", size, weights=weights)
        for control in ("random", "single_relu"):
            if control not in (*model.controls, model.weights):
                continue
            if control == "single_relu" and not entry.is_built_in:
                self._omit(entry, control, "not applicable: only the paper's networks have a single-ReLU twin.")
                continue
            for seed in range(self.study.seeds):
                yield entry.source(control, size, seed=seed, init=model.init, open_branches=not entry.is_built_in)

    def _weights(self, entry: Entry) -> Path | None:
        model = entry.model
        if isinstance(model.weights, Path):
            if not model.weights.is_file():
                raise StriateError(
                    f'{entry.label}: there is no checkpoint at {model.weights}. "weights" must be pretrained, '
                    "random, or a file's path relative to the study file."
                )
            return model.weights
        if entry.download:
            self.downloads[DOWNLOADS / entry.download.file] = entry.download
            return DOWNLOADS / entry.download.file
        if entry.is_built_in and self.study.imagenet:
            recipe = recipe_for(model.name, self.study.imagenet)
            # Named by its recipe alone, so that no edit to striate throws away days of training.
            path = self.results / "networks" / f"{model.name}-{digest(recipe.model_dump())[:8]}" / "weights.pt"
            self.training[path] = recipe
            return path
        if not model.factory:
            train = "Set `imagenet: PATH` to train it, or give" if entry.is_built_in else "Give"
            self._omit(entry, "pretrained", f"not run: its weights were never published. {train} it `weights: PATH`.")
        return None

    def _add(self, entry: Entry, source: Source, shape: tuple[int, int]) -> None:
        layers = entry.layers(source, shape, len(self.data.image_shape) == 3)
        if source.variant == "pretrained" and layers.has_weights and not source.weights:
            raise StriateError(f'{entry.label} needs "weights": the path of its checkpoint, or random.')
        if source.variant == "random" and layers.ignores_seed:
            raise StriateError(
                f"{source.factory} gives the same weights whatever the seed, so it cannot make an untrained "
                'network. Let it only build the network, and give its checkpoint as "weights".'
            )
        self.account |= dict.fromkeys(layers.account)
        chosen = layers.chosen(entry.model)
        flat = [layer.name for layer in chosen if layer.n_features and len(layer.shape) != 3]
        if flat and self._readout(entry.model).kind == "factorised":
            raise StriateError(
                f"{entry.label}: the factorised readout needs a spatial map, which {listing(flat)} is not."
            )
        if empty := [layer.name for layer in chosen if not layer.n_features]:
            self._omit(entry, ", ".join(empty), f"no output at {source.size} px.")
        if chosen := [layer for layer in chosen if layer.n_features]:
            source = source.model_copy(update={"code": layers.code, "channels": layers.channels})
            self._merge(Run(model=entry.label, source=source, layers=chosen, readout=self._readout(entry.model)))

    def _merge(self, run: Run) -> None:
        """Entries may share a label, so long as their rows in the tables cannot be confused."""
        for other in self.runs.values():
            if other.model != run.model:
                continue
            same_variant = other.source.variant == run.source.variant
            ignored = (
                {"size", "seed"} if same_variant else {"size", "seed", "variant", "init", "weights", "open_branches"}
            )
            if (
                other.readout != run.readout
                or other.source.model_dump(exclude=ignored) != run.source.model_dump(exclude=ignored)
                or (other.name == run.name and other != run)
            ):
                raise StriateError(
                    f'Two entries of "models" are both called "{run.model}" but differ. Give one a "label".'
                )
        self.runs[run.model, run.name] = run

    def _omit(self, entry: Entry, what: str, why: str) -> None:
        omission = {"model": entry.label, "what": what, "why": why}
        if omission not in self.omitted:
            self.omitted.append(omission)
