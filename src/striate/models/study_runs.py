"""From a study's `models` to its runs, where their weights come from, and what had to be left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from striate.errors import StriateError, listing
from striate.features.source import Download, ImageList, Layer, Source
from striate.models.adapted import head_over
from striate.models.input_size import size_for_stimuli
from striate.models.kind import DEFAULT_SIZE, Layers, Shown, TrainedKind, model_kind
from striate.models.paper import PaperNetwork
from striate.models.readout_choice import asked_for, with_defaults
from striate.models.runs import Run
from striate.readouts.kind import readout_kind
from striate.stimuli.geometry import crop_shape, resized_shape
from striate.storage import digest
from striate.study.models import Model, Readout
from striate.study.schema import Study
from striate.training.recipes import Recipe, recipe_for


@dataclass
class StudyRuns:
    study: Study
    results: Path
    image_shape: tuple[int, ...]
    white: float | None
    images: ImageList | None
    session_images: int  # the most that are fitted at once
    degrees: float | None  # across a whole image
    runs: dict[tuple[str, str], Run] = field(default_factory=dict)
    downloads: dict[str, Download] = field(default_factory=dict)  # by file
    training: dict[Path, Recipe] = field(default_factory=dict)  # by the weights that it makes
    omitted: list[dict[str, str]] = field(default_factory=list)
    account: dict[str, None] = field(default_factory=dict)  # lines on how the models' own files were read
    _heads: dict[tuple[str, int], Run] = field(default_factory=dict)  # by model and size

    def __post_init__(self) -> None:
        self._crop = crop_shape(self.image_shape, self.study.dataset.framing)
        for model in map(self._labelled, self.study.models):
            kind = model_kind(model)
            for size in kind.sizes(model) or [self.study.input.size or self._default_size(model)]:
                for variant in self._variants(model):
                    self._add(model, kind.source(model, self.white, size=size, **variant))
        self.runs |= {(head.model, head.name): head for head in self._heads.values()}
        if not self.runs:
            reasons = "\n".join("{model}, {what}: {why}".format(**entry) for entry in self.omitted)
            raise StriateError(f"The study has nothing to fit.\n{reasons}")
        self.networks = [model for model in dict.fromkeys(model for model, _ in self.runs) if self._plan_audit(model)]

    def _labelled(self, model: Model) -> Model:
        """A readout of another kind than the study's is added to the label.

        A study that names none counts as the lasso, so that labels do not change with the amount of data; but a model
        that is also listed with the default readout must be told apart from it.
        """
        if model.label or not model.readout:
            return model
        own, shared = asked_for(model, self.study.readout), self.study.readout
        is_listed_plain = any(other.called == model.called and not other.readout for other in self.study.models)
        if own.kind != shared.kind or (own.names_kind and not shared.names_kind and is_listed_plain):
            return model.model_copy(update={"label": f"{model.called}_{own.kind}"})
        return model

    def _shown(self, source: Source) -> Shown:
        channels = 3 if source.colour and len(self.image_shape) == 3 else 1
        return Shown(resized_shape(self._crop, source.size), channels, self.images)

    def _default_size(self, model: Model) -> int:
        kind = model_kind(model)

        def widest_at(size: int) -> int:
            """Of its default layers, so that choosing other layers does not change the size."""
            source = kind.source(model, self.white, size=size, variant="random")
            layers = kind.layers(model, source, self._shown(source))
            return max(layer.n_features for layer in layers.chosen(model.model_copy(update={"layers": None})))

        if not kind.follows_stimuli:
            return DEFAULT_SIZE
        degrees = self.degrees and self.degrees * max(self._crop) / self.image_shape[1]
        return size_for_stimuli(max(self._crop), degrees, self.session_images, widest_at)

    def _readout(self, model: Model, layers: Sequence[Layer]) -> Readout:
        if isinstance(model_kind(model), TrainedKind):  # which must not be retrained for a change of penalty
            return Readout(family=self.study.readout.family)
        return with_defaults(asked_for(model, self.study.readout), self.session_images, layers)

    def _plan_audit(self, model: str) -> bool:
        """Give a network's main runs their further analyses: at the sizes that have controls, or else at all."""
        runs = [run for run in self.runs.values() if run.model == model and not run.source.adapts]
        variants = {run.source.variant for run in runs}
        variant = next((name for name in ("pretrained", "random") if name in variants), None)
        main = [run for run in runs if run.source.variant == variant and not run.source.seed and len(run.layers) > 1]
        if not main:
            return False
        controls = {run.name: len({o.source.variant for o in runs if o.source.size == run.source.size}) for run in main}
        for run in main:
            if controls[run.name] == max(controls.values()):
                audit = self.study.audit
                wanted = {
                    "tuned": audit.tuned_penalty and run.readout.penalty != "auto",
                    "known_depth": audit.known_depth,
                }
                run.audit = [name for name in wanted if wanted[name]]
        return True

    def _variants(self, model: Model) -> Iterator[dict[str, Any]]:
        """The settings of each source, at any one size."""
        kind = model_kind(model)
        if not kind.has_weights:
            for control in model.controls:
                self._omit(model, control, "not applicable: striate has no weights of this model to randomise.")
            seeds = range(self.study.seeds) if isinstance(kind, TrainedKind) else [None]
            yield from ({"variant": variant, "seed": seed} for variant in kind.variants(model) for seed in seeds)
            return
        if model.weights != "random":
            weights = self._weights(model)
            if weights or model.factory:
                yield {"variant": "pretrained", "weights": weights}
        is_papers = isinstance(kind, PaperNetwork)
        for control in ("random", "single_relu"):
            if control not in (*model.controls, model.weights):
                continue
            if control == "single_relu" and not is_papers:
                self._omit(model, control, "not applicable: only the paper's networks have a single-ReLU twin.")
                continue
            for seed in range(self.study.seeds):
                yield {"variant": control, "seed": seed, "init": model.init, "open_branches": not is_papers}

    def _weights(self, model: Model) -> Path | None:
        if isinstance(model.weights, Path):
            if not model.weights.is_file():
                raise StriateError(
                    f'{model.called}: there is no checkpoint at {model.weights}. "weights" must be pretrained, '
                    "random, or a file's path relative to the study file."
                )
            return model.weights
        kind = model_kind(model)
        if download := kind.download(model):
            self.downloads[download.file] = download
            return download.path
        if isinstance(kind, PaperNetwork) and self.study.imagenet:
            recipe = recipe_for(model.name, self.study.imagenet)
            # Named by its recipe alone, so that no edit to striate throws away days of training.
            path = self.results / "networks" / f"{model.name}-{digest(recipe.model_dump())[:8]}" / "weights.pt"
            self.training[path] = recipe
            return path
        if not model.factory:
            train = "Set `imagenet: PATH` to train it, or give" if isinstance(kind, PaperNetwork) else "Give"
            self._omit(model, "pretrained", f"not run: its weights were never published. {train} it `weights: PATH`.")
        return None

    def _add(self, model: Model, source: Source) -> None:
        kind = model_kind(model)
        takes_colour = "colour" in kind.settings and kind.layers(model, source, self._shown(source)).takes_colour
        if model.colour and not takes_colour:
            raise StriateError(f'{model.name} takes one input channel, so "colour" cannot apply.')
        if model.colour is None and takes_colour and self.study.input.colour and len(self.image_shape) == 3:
            source = source.model_copy(update={"colour": True})
        layers = kind.layers(model, source, self._shown(source))
        chosen = layers.chosen(model)
        _check_factorys_weights(model, source, layers, chosen)
        self.account |= dict.fromkeys(layers.account)
        readout = self._readout(model, chosen)
        flat = [layer.name for layer in chosen if layer.n_features and len(layer.shape) != 3]
        if flat and readout_kind(readout).needs_map:
            raise StriateError(
                f"{model.called}: the {readout.kind} readout needs a spatial map, which {listing(flat)} is not."
            )
        if empty := [layer.name for layer in chosen if not layer.n_features]:
            self._omit(model, ", ".join(empty), f"no output at {source.size} px.")
        if chosen := [layer for layer in chosen if layer.n_features]:
            source = source.model_copy(update={"code": layers.code, "channels": layers.channels})
            run = Run(model=model.called, source=source, layers=chosen, readout=readout, in_order=layers.in_order)
            self._merge(run)
            if model.adapt and source.variant == ("random" if model.weights == "random" else "pretrained"):
                refit = asked_for(model, self.study.readout).refit is not False
                self._heads.setdefault((run.model, source.size), head_over(run, refit))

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

    def _omit(self, model: Model, what: str, why: str) -> None:
        omission = {"model": model.called, "what": what, "why": why}
        if omission not in self.omitted:
            self.omitted.append(omission)


def _check_factorys_weights(model: Model, source: Source, layers: Layers, chosen: Sequence[Layer]) -> None:
    """A random network must not pass for a trained one, nor the reverse."""
    if layers.seeded is None or not layers.has_weights:
        return
    random = [layer.name for layer in chosen if layer.name in layers.seeded]
    if source.variant == "pretrained" and random and not source.weights:
        raise StriateError(
            f'{model.called} needs "weights": the path of its checkpoint, or random. As its factory leaves it, '
            f"{random[0]} depends on the seed."
        )
    if source.variant == "random" and not random:
        raise StriateError(
            f"{source.factory} gives the same weights whatever the seed, so it cannot make an untrained "
            'network. Let it only build the network, and give its checkpoint as "weights".'
        )
