"""A library's networks: finding one by name, building it, and loading its published weights."""

import re
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from striate.errors import StriateError, reading, suggestion
from striate.features import hugging_face
from striate.features.checkpoints import read_state
from striate.features.source import IMAGENET, Download, Source
from striate.registry import MODELS


def find_in_libraries(name: str) -> dict[str, Any]:
    """A network's library, published weights and input. A bare name is torchvision's if it has one."""
    if name.startswith("hf/"):
        return hugging_face.find(name.removeprefix("hf/"))
    library, _, model = name.rpartition("/")
    import torchvision

    names = torchvision.models.list_models(torchvision.models)
    if library in ("", "torchvision") and model in names:
        weights = torchvision.models.get_model_weights(model).DEFAULT
        file = weights.url.rpartition("/")[2]
        checksum = re.findall(r"-([0-9a-f]{8,})\.pth$|$", file)[0] or None
        download = Download(file=file, urls=(weights.url,), sha256=checksum)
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
        return _found("timm", model, published, (config.mean, config.std), fixed) | {"patch": fixed and _patch(model)}
    if library not in ("", "torchvision", "timm"):
        raise StriateError(f'Unknown model "{name}". If it is on Hugging Face, call it "hf/{name}".')
    choices = [*MODELS, *names, *timm.list_models(), *timm.list_pretrained()]
    advice = suggestion(model, choices)
    if not advice.startswith("Did you"):
        advice = (
            'Name a built-in model or a torchvision, timm or hf/ORG/NAME network, or give a "factory" or "features".'
        )
    raise StriateError(f'Unknown model "{name}". {advice}')


def _patch(name: str) -> int | None:
    """Its side, for a timm transformer whose position embeddings timm resamples as it loads them."""
    import timm

    with torch.device("meta"):
        network: Any = timm.create_model(name)
    is_plain = isinstance(network, timm.models.VisionTransformer | timm.models.Eva)
    return (
        network.patch_embed.patch_size[0] if is_plain and type(network.patch_embed) is timm.layers.PatchEmbed else None
    )


def _timm(source: Source, **options: Any) -> nn.Module:
    import timm

    own = timm.models.get_pretrained_cfg(source.name)
    if own and own.fixed_input_size and source.size != own.input_size[-1]:
        options["img_size"] = source.size
    return timm.create_model(source.name, **options)


def _found(library: str, name: str, download: Download | None, normalise: Any, size: int | None) -> dict[str, Any]:
    return {
        "library": library,
        "name": name,
        "download": download and download.model_dump(),
        "normalise": normalise,
        "input_size": size,
    }


def untrained(source: Source) -> nn.Module:
    if source.config:
        return hugging_face.untrained(source.name, source.config)
    if source.library == "timm":
        return _timm(source)
    import torchvision

    # These would otherwise expect another input than they do with their published weights.
    if source.name in ("googlenet", "inception_v3"):
        return torchvision.models.get_model(source.name, transform_input=True, init_weights=True)
    if source.name.startswith("vit_"):
        return torchvision.models.get_model(source.name, image_size=source.size)
    return torchvision.models.get_model(source.name)


def is_published(source: Source, weights: Path) -> bool:
    download = find_in_libraries(f"{source.library}/{source.name}")["download"]
    return bool(download) and weights.name == download["file"]


def with_published_weights(source: Source, weights: Path) -> nn.Module:
    """Many were saved under older names, which only the library knows. It is handed the file's tensors."""
    state = read_state(weights)
    if source.config:
        return hugging_face.with_weights(source.name, source.config, state, weights)
    with reading(weights, f"the weights of {source.name}"):
        if source.library == "timm":
            return _timm(source, pretrained=True, pretrained_cfg_overlay={"state_dict": state})
        import torchvision

        published = torchvision.models.get_model_weights(source.name).DEFAULT
        with patch.object(published, "get_state_dict", return_value=state):
            return torchvision.models.get_model(source.name, weights=published)
