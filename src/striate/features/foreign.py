"""Networks that striate does not define: a library's, and users' own."""

import random
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from striate.errors import StriateError
from striate.features import libraries, taps
from striate.features.blocks import default_taps
from striate.features.checkpoints import load_weights
from striate.features.factories import from_factory
from striate.features.layouts import probes, receptive_fields, trace_layouts
from striate.features.source import Extractor, Layer, Source

_ROOMY = (224, 224)
_BRANCH_GAINS = ("weight", "gamma", "layer_scale", "skipinit_gain")


@contextmanager
def _seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Users' networks draw from any of the three global generators."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[device] if device and device.type == "cuda" else []):
        torch.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def construct(source: Source, imported: list[Path] | None = None) -> nn.Module:
    """The network in eval mode and in float32, as its seed initialises it."""
    with _seeded(source.seed or 0):
        network = (
            from_factory(source.factory, [] if imported is None else imported)
            if source.factory
            else libraries.untrained(source)
        )
        if source.open_branches:
            _open_branches(network)
    network.eval()
    return network.float()


def _open_branches(network: nn.Module) -> None:
    """Many networks start each residual branch at or near zero, so that untrained, every block repeats its input."""
    for module in network.modules():
        for name, values in module.named_parameters(recurse=False):
            shut = values.numel() and values.min() == values.max() and values.abs().max() <= 1e-3
            if shut and name == "weight" and isinstance(module, nn.Conv2d | nn.Linear):
                module.reset_parameters()
            elif shut and name.startswith(_BRANCH_GAINS):
                nn.init.ones_(values)


def _channels(network: nn.Module) -> int:
    first = next((module for module in network.modules() if isinstance(module, nn.Conv2d)), None)
    return 1 if first and first.in_channels == 1 else 3


def describe(source: Source, shape: tuple[int, int]) -> dict[str, Any]:
    """Every layer that can be tapped at this input shape, the default ones, and the code that was imported."""
    imported: list[Path] = []
    network = construct(source, imported)
    channels, modules = _channels(network), dict(network.named_modules()) | {"output": network}
    shape = (source.size, source.size) if source.square else shape
    layouts, error = trace_layouts(network, channels, shape)
    if error and source.factory and not (other := trace_layouts(network, 4 - channels, shape))[1]:
        channels, (layouts, error) = 4 - channels, other  # grey in place of colour, or the reverse
    # Layers past the point at which a small input runs out are listed, as having no output.
    every = max(layouts, trace_layouts(network, channels, _ROOMY)[0], key=len) if error else layouts
    if error and not any(
        list(modules.get(call.module, nn.Module()).parameters()) or len(layout.shape) == 3
        for call, layout in layouts.items()
    ):
        raise StriateError(f"{source.name} cannot take an input of {channels} x {shape[0]} x {shape[1]}: {error}")
    notes = []
    if error and every is layouts:
        notes.append(f"Note: {source.name} fails after its last listed layer, with {error}")

    fields = receptive_fields(network, channels, every)
    uses = Counter(call.module for call in every)
    layers = {
        call: Layer(
            name=f"{call.module}@{call.number}" if uses[call.module] > 1 else call.module,
            receptive_field=fields.get(call) if len(every[call].shape) == 3 else None,
            about=type(modules[call.module]).__name__ if call.module in modules else call.module.rpartition("+")[2],
            **(layouts[call]._asdict() if call in layouts else {"shape": (0,)}),
        )
        for call in every
    }
    defaults = default_taps(
        network,
        {call: layout.shape for call, layout in every.items()},
        probes(1, (channels, *(_ROOMY if every is not layouts else shape))),
    )
    deepest = layers[list(layouts)[-1]]
    if (source.factory or source.config) and _is_unsteady(network, probes(3, (channels, *shape)), [deepest]):
        if source.config:
            raise StriateError(f"{source.name} masks or shuffles its patches at random, so its layers are no maps.")
        notes.append(
            f"Note: {source.name} adds noise, or lets the images of a batch affect each other. Each image is shown "
            "alone, with a seed of its own, so that runs agree."
        )
    return {
        "layers": [layer.model_dump() for layer in layers.values()],
        "defaults": [layers[call].name for call in defaults],
        "files": sorted(imported),
        "has_weights": bool(network.state_dict()),
        "seeded": _seeded_layers(network, source, probes(2, (channels, *shape)), [layers[call] for call in layouts])
        if source.factory
        else None,
        "takes_colour": channels == 3,
        "channels": None if channels == _channels(network) else channels,
        "account": notes,
    }


def _seeded_layers(network: nn.Module, source: Source, images: torch.Tensor, layers: Sequence[Layer]) -> list[str]:
    """Those that change with the seed. The others have no weights before them but what the factory itself loads."""
    outputs = []
    for each in (network, construct(source.model_copy(update={"seed": 1 + (source.seed or 0)}))):
        with torch.no_grad(), _seeded(0):
            outputs.append(dict(taps.read_taps(each, images.clone(), layers)))
    return [name for name, values in outputs[0].items() if not values.nan_to_num().equal(outputs[1][name].nan_to_num())]


def _is_unsteady(network: nn.Module, images: torch.Tensor, layers: Sequence[Layer]) -> bool:
    """Whether an image's activations depend on chance, or on the other images of its batch. It takes three."""

    def first_of(rows: list[int], seed: int) -> list[torch.Tensor]:
        with torch.no_grad(), _seeded(seed, images.device):
            return [values[0] for _, values in taps.read_taps(network, images[rows], layers)]

    def differ(first: list[torch.Tensor], second: list[torch.Tensor]) -> bool:
        return any((a - b).abs().max() > 1e-5 * a.abs().max() for a, b in zip(first, second, strict=True))

    usual = first_of([0, 1], 0)
    if not differ(usual, first_of([0, 2], 1)):
        return False
    if differ(usual, first_of([0, 1], 0)):
        raise StriateError(
            f"{type(network).__name__} is not deterministic: it gives two answers to one image, even with torch, NumPy "
            "and random seeded. Turn its noise off, and let it keep no state from one call to the next."
        )
    return True


def _trained(source: Source, weights: Path, layers: Sequence[Layer], shape: tuple[int, int]) -> nn.Module:
    """A library loads its own published file. Any other must name its weights as the network does."""
    if source.library == "hf" or (source.library and libraries.is_published(source, weights)):
        return libraries.with_published_weights(source, weights).eval()
    network = construct(source)
    try:
        load_weights(
            network,
            weights,
            taps.weights_before(network, torch.zeros(2, source.channels or _channels(network), *shape), layers),
        )
    except StriateError:
        if source.library == "torchvision":  # it may be the published file under another name
            with suppress(StriateError):
                return libraries.with_published_weights(source, weights).eval()
        raise
    return network


def foreign_extractor(
    source: Source, layers: Sequence[Layer], shape: tuple[int, int], device: torch.device
) -> Extractor:
    network = (_trained(source, source.weights, layers, shape) if source.weights else construct(source)).to(device)
    channels = source.channels or _channels(network)
    # Users' code may call .view(), which channels-last tensors refuse.
    layout = torch.contiguous_format if source.factory else torch.channels_last

    def together(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        return taps.read_taps(network, images.expand(-1, channels, -1, -1).clone(memory_format=layout), layers)

    def one_by_one(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        results = []
        for image in images.split(1):
            with _seeded(zlib.crc32(image.cpu().numpy().tobytes()), device):
                results.append(dict(together(image)))
        return ((name, torch.cat([result[name] for result in results])) for name in results[0])

    images = probes(3, (channels, *shape)).to(device)
    return one_by_one if source.factory and _is_unsteady(network, images, layers) else together
