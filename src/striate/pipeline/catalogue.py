"""What a `models` entry is: its source, published weights and layers, whoever defines it."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from striate.cores.layout import ladder_layers
from striate.errors import StriateError, listing, suggestion
from striate.features.architectures import ARCHITECTURES, PUBLISHED_WEIGHTS, network_layers
from striate.features.gabor_grid import gabor_layers
from striate.features.source import IMAGENET, Download, ImageList, Layer, Source
from striate.pipeline.freshness import fingerprint, remembered
from striate.pipeline.provenance import versions
from striate.storage import digest
from striate.study.models import WITHOUT_WEIGHTS, Model, Normalisation

BUILT_IN = (*WITHOUT_WEIGHTS, *ARCHITECTURES)
DEFAULT_SIZE = 40


def _ask(module: str, function: str, files: list[Path], *arguments: Any) -> dict[str, Any]:
    """Call a function of `striate.features` whose import is slow, unless its answer is remembered."""
    key = digest(function, repr(arguments), fingerprint("features", "recordings"), versions())
    return remembered(key, files, lambda: getattr(import_module(f"striate.features.{module}"), function)(*arguments))


@dataclass(frozen=True)
class Layers:
    every: list[Layer]
    defaults: list[str]
    code: tuple[Path, ...] = ()
    has_weights: bool = True
    ignores_seed: bool = False
    account: tuple[str, ...] = ()
    channels: int | None = None

    def chosen(self, model: Model) -> list[Layer]:
        names = [layer.name for layer in self.every]
        for name in model.layers or ():
            if uses := [other for other in names if other.startswith(f"{name}@")]:
                raise StriateError(f'{model.name} runs "{name}" more than once. Choose from {listing(uses, 10)}.')
            if name not in names:
                raise StriateError(f'{model.name} has no layer "{name}". {suggestion(name, names)}')
        return [layer for layer in self.every if layer.name in (model.layers or self.defaults)]


class Entry:
    def __init__(self, model: Model, white: float | None, images: ImageList | None = None) -> None:
        self.model, self.images = model, images
        self.label = model.label or model.name.rpartition("/")[2]
        self.is_built_in = model.name in BUILT_IN and not (model.factory or model.features)
        self.download = PUBLISHED_WEIGHTS.get(model.name) if self.is_built_in else None
        found: dict[str, Any] = {"name": model.name}
        if not (self.is_built_in or model.factory or model.features):
            found = _ask("libraries", "find_in_libraries", [], model.name)
            self.download = found["download"] and Download(**found["download"])
        if not self.is_built_in and model.init != "pytorch":
            raise StriateError(f'{self.label}: "init" applies only to the paper\'s networks.')

        fixed = model.input_size or found.get("input_size")
        if fixed and model.sizes not in (None, [fixed]):
            raise StriateError(f'{self.label} takes only {fixed} px inputs. Remove its "sizes".')
        self.sizes = [0] if model.features else [fixed] if fixed else model.sizes or [DEFAULT_SIZE]
        self.files = [Path(model.factory.rpartition(":")[0])] if model.factory else []
        self.files += model.features.paths if model.features else []
        for path in self.files:
            if not path.exists():
                raise StriateError(f"{self.label}: {path} does not exist.")
        self._settings = {
            "name": found["name"],
            "library": found.get("library"),
            "factory": model.factory,
            "features": model.features,
            "colour": model.colour,
            "square": bool(fixed),
            "normalise": self._normalisation(found.get("normalise"), white),
        }

    def _normalisation(self, native: Any, white: float | None) -> Any:
        asked = self.model.normalise
        if isinstance(asked, Normalisation):
            values: Any = asked.mean, asked.std
        else:
            values = {None: native, "zscore": None, "imagenet": IMAGENET}[asked]
        if values and not white:
            raise StriateError(
                f"{self.label} expects images that run from black to white, and the type of yours does not say "
                'what white is. Set the dataset\'s "white" (1, 255 or 4095, say), or give the model '
                '"normalise: zscore".'
            )
        return values and [[value * white for value in part] for part in values]

    def source(self, variant: str, size: int, **settings: Any) -> Source:
        return Source(variant=variant, size=size, **self._settings, **settings)

    def layers(self, source: Source, shape: tuple[int, int], colour_images: bool = False) -> Layers:
        if source.features:
            found = _ask("precomputed", "describe", self.files, source.features, self.images)
        elif source.is_foreign:
            bare = source.model_copy(
                update={"variant": "random", "seed": 0, "weights": None, "normalise": None, "open_branches": True}
            )
            found = _ask("foreign", "describe", self.files, bare, shape)
        else:
            if source.name == "pixels":
                every = [
                    Layer(name="pixels", shape=(*shape, 3 if source.colour and colour_images else 1), receptive_field=1)
                ]
            elif source.name == "ladder":
                every = ladder_layers(self.model.stages, self.model.core, shape)
            elif source.name == "gabor":
                every = gabor_layers(source.variant, self.model.grid, shape)
            else:
                every = network_layers(source.name, shape)
            return Layers(every, [layer.name for layer in every])
        code = (*self.files, *map(Path, found["files"])) if source.factory else ()
        every = [Layer(**layer) for layer in found["layers"]]
        defaults = found.get("defaults") or [layer.name for layer in every]
        has_weights, ignores_seed = found.get("has_weights", False), found.get("ignores_seed", False)
        return Layers(every, defaults, code, has_weights, ignores_seed, tuple(found["account"]), found.get("channels"))
