"""Networks that striate does not define: torchvision's, timm's, and users' own."""

import re
import runpy
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from striate.errors import StriateError, suggestion
from striate.features import taps
from striate.features.architectures import ARCHITECTURES
from striate.features.checkpoints import load_weights
from striate.features.source import IMAGENET, Download, Extractor, Layer, Source

_ROOMY = (224, 224)


def find_in_libraries(name: str) -> dict[str, Any]:
    """A network's library, published weights and input. A bare name is torchvision's if it has one."""
    library, _, model = name.rpartition("/")
    import torchvision

    names = torchvision.models.list_models(torchvision.models)
    if library in ("", "torchvision") and model in names:
        weights = torchvision.models.get_model_weights(model).DEFAULT
        file = weights.url.rpartition("/")[2]
        download = Download(file=file, url=weights.url, sha256=re.findall(r"-([0-9a-f]{8,})\.pth$|$", file)[0] or None)
        inputs = weights.transforms()
        fixed = inputs.crop_size[0] if model.startswith(("vit_", "maxvit")) else None
        return _found("torchvision", model, download, (inputs.mean, inputs.std), fixed)

    import timm

    if library in ("", "timm") and timm.is_model(model) and ("." not in model or model in timm.list_pretrained()):
        config = timm.models.get_pretrained_cfg(model)
        if config is None:
            return _found("timm", model, None, IMAGENET, None)
        hub = config.hf_hub_id
        published = Download(file=f"{hub.split('/')[1]}.safetensors", repository=hub) if hub else None
        fixed = config.input_size[-1] if config.fixed_input_size else None
        return _found("timm", model, published, (config.mean, config.std), fixed)
    choices = ["pixels", "gabor", "ladder", *ARCHITECTURES, *names, *timm.list_models(), *timm.list_pretrained()]
    advice = suggestion(model, choices)
    if not advice.startswith("Did you"):
        advice = 'Name a built-in model or a torchvision or timm network, or give a "factory" or "features".'
    raise StriateError(f'Unknown model "{name}". {advice}')


def _found(library: str, name: str, download: Download | None, normalise: Any, size: int | None) -> dict[str, Any]:
    return {
        "library": library,
        "name": name,
        "download": download and download.model_dump(),
        "normalise": normalise,
        "input_size": size,
    }


@contextmanager
def _beside(file: Path, imported: list[Path]) -> Iterator[None]:
    """Let a user's file import its neighbours, note which it did, and leave no stale copy of them behind."""
    before, bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(file.parent))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = bytecode
        for name in set(sys.modules) - before:
            path = Path(vars(sys.modules[name]).get("__file__") or "")
            if path.is_absolute() and not (path.is_relative_to(sys.base_prefix) or "site-packages" in path.parts):
                imported.append(path)
                del sys.modules[name]


def construct(source: Source, imported: list[Path] | None = None) -> nn.Module:
    """The network in eval mode, as its seed initialises it."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(source.seed or 0)
        if source.library == "timm":
            import timm

            return timm.create_model(source.name).eval()
        if source.library == "torchvision":
            import torchvision

            # Without this, these two expect a different input once they have their published weights.
            legacy = (
                {"transform_input": True, "init_weights": True} if source.name in ("googlenet", "inception_v3") else {}
            )
            return torchvision.models.get_model(source.name, **legacy).eval()

        file, _, function = str(source.factory).rpartition(":")
        try:
            with _beside(Path(file), [] if imported is None else imported):
                names = runpy.run_path(file)
                if function not in names:
                    public = [name for name in names if not name.startswith("_")]
                    raise StriateError(f'{file} defines no "{function}". {suggestion(function, public)}')
                network = names[function]()
        except StriateError:
            raise
        except Exception as error:
            raise StriateError(f"{source.factory} failed: {type(error).__name__}: {error}") from error
    if not isinstance(network, nn.Module):
        raise StriateError(f"{source.factory} must return a torch.nn.Module, but returned {type(network).__name__}.")
    return network.eval()


def _channels(network: nn.Module) -> int:
    first = next((module for module in network.modules() if isinstance(module, nn.Conv2d)), None)
    return 1 if first and first.in_channels == 1 else 3


def describe(source: Source, shape: tuple[int, int]) -> dict[str, Any]:
    """Every layer that can be tapped at this input shape, the default ones, and the code that was imported."""
    imported: list[Path] = []
    network = construct(source, imported)
    channels, modules = _channels(network), dict(network.named_modules()) | {"output": network}
    if source.colour and channels == 1:
        raise StriateError(f'{source.name} takes one input channel, so "colour" cannot apply.')
    shapes, error = taps.trace_shapes(network, channels, (source.size, source.size) if source.square else shape)
    # Layers past the point at which a small input runs out are listed, as having no output.
    every = max(shapes, taps.trace_shapes(network, channels, _ROOMY)[0], key=len) if error else shapes
    if not shapes:
        raise StriateError(f"{source.name} cannot take an input of {channels} x {shape[0]} x {shape[1]}: {error}")

    weights, twin = network.state_dict(), None
    if source.factory and weights and source.variant == "random":
        twin = construct(source.model_copy(update={"seed": 1 + (source.seed or 0)})).state_dict()
    fields = taps.receptive_fields(network, channels, every)
    uses = Counter(call.module for call in every)
    names = {call: f"{call.module}@{call.number}" if uses[call.module] > 1 else call.module for call in every}
    return {
        "layers": [
            Layer(
                name=name,
                shape=shapes.get(call, (0,)),
                receptive_field=fields.get(call) if len(every[call]) == 3 else None,
                about=type(modules[call.module]).__name__,
            ).model_dump()
            for call, name in names.items()
        ],
        "defaults": [names[call] for call in taps.default_taps(network, every)],
        "files": sorted(imported),
        "has_weights": bool(weights),
        "ignores_seed": twin is not None and all(value.equal(twin[name]) for name, value in weights.items()),
    }


def foreign_extractor(
    source: Source, layers: Sequence[Layer], shape: tuple[int, int], device: torch.device
) -> Extractor:
    network = construct(source)
    channels = _channels(network)

    def prepare(images: torch.Tensor) -> torch.Tensor:
        return images.expand(-1, channels, -1, -1).contiguous(memory_format=torch.channels_last)

    if source.weights:
        sample = prepare(torch.zeros(1, 1, *shape))
        load_weights(network, source.weights, taps.weights_before(network, sample.contiguous(), layers))
    network.to(device)
    # Users' code may call .view(), which channels-last tensors refuse.
    layout = torch.contiguous_format if source.factory else torch.channels_last
    return lambda images: taps.read_taps(network, prepare(images).clone(memory_format=layout), layers)
