"""The paper's networks, which striate builds itself."""

from collections.abc import Sequence
from typing import Any

from striate.features.architectures import PUBLISHED_WEIGHTS, network_layers
from striate.features.source import Download, Extractor, Layer, Source
from striate.models.kind import Layers, Shown
from striate.models.network import Network
from striate.study.models import Model


class PaperNetwork(Network):
    settings = (*Network.settings, "init")

    def download(self, model: Model) -> Download | None:
        return PUBLISHED_WEIGHTS.get(model.name)

    def layers(self, model: Model, source: Source, shown: Shown) -> Layers:
        return Layers(network_layers(source.name, shown.shape), has_weights=True)

    def extractor(self, source: Source, layers: Sequence[Layer], shown: Shown, device: Any) -> Extractor:
        from striate.features.networks import network_extractor

        return network_extractor(source, [layer.name for layer in layers], device)
