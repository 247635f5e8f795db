"""Torch modules that striate did not build: a library's, or the user's. What they are is found by running them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from striate.errors import StriateError
from striate.features.source import Download, Extractor, Layer, Source
from striate.fingerprints import fingerprint
from striate.memo import remembered
from striate.models.kind import Layers, Shown
from striate.models.network import Network
from striate.provenance import versions
from striate.storage import digest
from striate.study.models import Model


def _key(*question: Any) -> str:
    return digest(repr(question), fingerprint(__name__), versions())


class _Module(Network):
    def layers(self, model: Model, source: Source, shown: Shown) -> Layers:
        untrained = {"variant": "random", "seed": 0, "init": None, "weights": None, "open_branches": True}
        bare = source.model_copy(update=untrained | {"normalise": None, "colour": False})
        factory = [Path(source.factory.rpartition(":")[0])] if source.factory else []
        if factory and not factory[0].exists():
            raise StriateError(f"{model.called}: {factory[0]} does not exist.")

        def look() -> dict:
            from striate.features.foreign import describe

            return describe(bare, shown.shape)

        found = remembered(_key(bare, shown.shape), factory, look)
        return Layers(
            [Layer(**layer) for layer in found["layers"]],
            code=(*factory, *map(Path, found["files"])) if factory else (),
            account=tuple(found["account"]),
            **{name: found[name] for name in ("defaults", "has_weights", "seeded", "takes_colour", "channels")},
        )

    def extractor(self, source: Source, layers: Sequence[Layer], shown: Shown, device: Any) -> Extractor:
        from striate.features.foreign import foreign_extractor

        return foreign_extractor(source, layers, (source.size, source.size) if source.square else shown.shape, device)


class LibraryNetwork(_Module):
    def about(self, model: Model) -> dict[str, Any]:
        def look() -> dict:
            from striate.features.libraries import find_in_libraries

            return find_in_libraries(model.name)

        return remembered(_key(model.name), [], look)

    def download(self, model: Model) -> Download | None:
        published = self.about(model)["download"]
        return published and Download(**published)


class OwnNetwork(_Module):
    settings = (*Network.settings, "factory")

    def check(self, model: Model) -> None:
        super().check(model)
        if model.normalise is None:
            raise ValueError(
                f'state the input that {model.name} expects: "normalise: zscore", "normalise: imagenet" '
                'or "normalise: {mean: ..., std: ...}"'
            )
