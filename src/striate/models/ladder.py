"""The depth ladder: cores that differ only in their number of stages."""

from collections.abc import Sequence
from typing import Any

from striate.cores.layout import ladder_layers
from striate.features.source import Layer, Source
from striate.models.kind import Layers, Seen, Shown, TrainedKind
from striate.study.models import Model, Readout


class Ladder(TrainedKind):
    settings = ("sizes", "stages", "core")

    def layers(self, model: Model, source: Source, shown: Shown) -> Layers:
        return Layers(ladder_layers(model.stages, model.core, shown.shape))

    def train(self, seen: Seen, layer: Layer, *arguments: Any) -> Any:
        from striate.cores.fit import fit_core

        return fit_core(seen.pixels, layer, seen.source.seed or 0, *arguments)

    def predict(self, fit: Any, seen: Seen, layer: Layer, device: Any) -> Any:
        from striate.cores.fit import predict

        return predict(fit, layer, seen.pixels, device)

    def cost(self, layer: Layer, images: int, neurons: int) -> tuple[float, float]:
        maps = 4 * 256 * layer.n_features * (20 + neurons / 16)
        epochs = layer.parameters["epochs"] * layer.parameters["members"]
        return maps, images * layer.n_features * epochs * (1 + neurons / 500) / 2e8

    def method(self, layers: Sequence[Layer], readout: Readout, family: str) -> str:
        stages, members = [layer.parameters["stages"] for layer in layers], layers[0].parameters["members"]
        return (
            f"Cores with equal receptive fields and from {min(stages):g} to {max(stages):g} nonlinear stages "
            "({models}) were trained on the responses through a space-by-channel readout, and stopped early on "
            f"validation images. The prediction at each depth is the mean over {members:g} independently trained "
            "networks."
        )
