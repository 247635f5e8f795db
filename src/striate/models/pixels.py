"""The images themselves."""

from collections.abc import Sequence
from typing import Any

from striate.features.source import Extractor, Layer, Source
from striate.models.kind import Layers, ModelKind, Shown
from striate.study.models import Model


class Pixels(ModelKind):
    def layers(self, model: Model, source: Source, shown: Shown) -> Layers:
        return Layers([Layer(name="pixels", shape=(*shown.shape, shown.channels), receptive_field=1)])

    def extractor(self, source: Source, layers: Sequence[Layer], shown: Shown, device: Any) -> Extractor:
        return lambda images: iter([("pixels", images.permute(0, 2, 3, 1))])
