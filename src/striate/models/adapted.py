"""A head over a frozen network, trained on all the study's neurons."""

from collections.abc import Sequence
from typing import Any

from striate.errors import StriateError
from striate.features.source import ADAPTED, Layer, Source
from striate.heads.layout import MEMBERS, WIDTH, head_inputs, head_layer, steps_for
from striate.models.kind import Layers, Seen, Shown, TrainedKind
from striate.models.runs import Run
from striate.study.models import Model, Readout


def head_over(run: Run, refit: bool) -> Run:
    """The further run that `adapt: true` gives a network's own."""
    if not (inputs := head_inputs(run.layers)):
        raise StriateError(f'{run.model}: "adapt" needs at least one layer with a spatial map.')
    source = run.source.model_copy(update={"variant": ADAPTED, "adapts": run.source.variant, "inputs": tuple(inputs)})
    readout = Readout(kind="field", family="gaussian", refit=refit)
    return Run(model=run.model, source=source, layers=[head_layer(inputs, refit)], readout=readout, in_order=False)


def _inputs(seen: Seen, layer: Layer, device: Any) -> Any:
    from striate.heads.inputs import frozen_maps
    from striate.models.extractors import build_extractor

    source, pixels, z_score = seen
    extractor = build_extractor(source.frozen, source.inputs, pixels.shape[1:3], device, z_score)
    return frozen_maps(extractor, pixels, source.inputs, layer.shape[:2], device)


class Adapted(TrainedKind):
    joins_cohorts = False

    def layers(self, model: Model, source: Source, shown: Shown) -> Layers:
        raise NotImplementedError("A head is no entry of `models`: `head_over` makes its run.")

    def train(self, seen: Seen, layer: Layer, device: Any, recording: Any, readout: Readout) -> Any:
        from striate.heads.fit import fit_head

        return fit_head(_inputs(seen, layer, device), device, recording, readout)

    def predict(self, fit: Any, seen: Seen, layer: Layer, device: Any) -> Any:
        from striate.heads.fit import predict

        return predict(fit, _inputs(seen, layer, device), device)

    def cost(self, layer: Layer, images: int, neurons: int) -> tuple[float, float]:
        places, channels = layer.shape[0] * layer.shape[1], layer.parameters["inputs"]
        memory = images * places * (2 * channels + 8 * layer.shape[2]) + 10**9 + 10**6 * neurons
        work = 2 * MEMBERS * steps_for(images) * places * WIDTH * (channels + neurons) / 1e9
        return memory, work + (images + 10 * neurons) / 1000

    def method(self, layers: Sequence[Layer], readout: Readout, family: str) -> str:
        return (
            f"A head of {layers[0].shape[2] // WIDTH} small networks was trained over frozen layers of {{models}} "
            f"({layers[0].about}), on the responses of all neurons and on no test image. Its prediction was the mean "
            "of a field readout of their maps, and of the readouts that they were trained with."
        )
