"""The Gabor pyramid. Each set of its parameters is a layer."""

from collections.abc import Sequence
from typing import Any

from striate.features.gabor_grid import gabor_layers
from striate.features.source import Extractor, Layer, Source
from striate.models.kind import Layers, ModelKind, Shown
from striate.study.models import Model


class GaborPyramid(ModelKind):
    settings = ("sizes", "readout", "variants", "grid")

    def variants(self, model: Model) -> Sequence[str]:
        return model.variants

    def layers(self, model: Model, source: Source, shown: Shown) -> Layers:
        return Layers(gabor_layers(source.variant, model.grid, shown.shape))

    def extractor(self, source: Source, layers: Sequence[Layer], shown: Shown, device: Any) -> Extractor:
        from striate.features.gabor import gabor_extractor

        return gabor_extractor(source.variant, layers, shown.shape, device)
