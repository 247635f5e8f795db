"""Vision models of Hugging Face `transformers`. No code from a model's repository is ever run."""

import inspect
import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from striate.errors import StriateError, listing, reading
from striate.features.source import IMAGENET, Download


def _settings(repository: str, file: str) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    try:
        return json.loads(Path(hf_hub_download(repository, file)).read_text(encoding="utf-8"))
    except Exception as error:
        raise StriateError(
            f"Could not fetch {file} of {repository} from Hugging Face. Check the name; for a gated or private model, "
            f"set HF_TOKEN. The error was: {str(error).strip().splitlines()[0]}"
        ) from None


def find(repository: str) -> dict[str, Any]:
    """As `find_in_libraries`. The configuration is kept, so that jobs and `predict` need no network."""
    config = _settings(repository, "config.json")
    text = json.dumps({key: value for key, value in config.items() if key not in ("id2label", "label2id")})
    with torch.device("meta"):
        network: Any = untrained(repository, text)
    inputs = _settings(repository, "preprocessor_config.json")
    size = inputs.get("crop_size") or inputs.get("size") or 224
    has_positions = any("position" in name for name in network.state_dict())
    scale = inputs.get("image_mean", IMAGENET[0]), inputs.get("image_std", IMAGENET[1])
    return {
        "library": "hf",
        "name": repository,
        "config": text,
        "download": Download(file=f"{repository.replace('/', '--')}.safetensors", repository=repository).model_dump(),
        "normalise": scale if inputs.get("do_normalize", True) else ((0,), (1,)),
        "input_size": (min(size.values()) if isinstance(size, dict) else size) if has_positions else None,
        "patch": getattr(network.config, "patch_size", None),
    }


def _class_and_config(repository: str, text: str) -> tuple[Any, Any, dict[str, bool]]:
    """Also the options that leave out a pooling layer, whose weights are often not published."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings = json.loads(text)
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise StriateError(f"{repository} is not a kind of model that transformers has built in.")
    config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
    config = getattr(config, "vision_config", config)
    kind: Any = transformers.MODEL_MAPPING.get(type(config), None)
    if getattr(kind, "main_input_name", None) != "pixel_values":
        raise StriateError(f"{repository} is not a vision model: it does not take images alone.")
    return (
        kind,
        config,
        {"add_pooling_layer": False} if "add_pooling_layer" in inspect.signature(kind).parameters else {},
    )


def _at_any_size(network: Any) -> nn.Module:
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        network.forward = partial(network.forward, interpolate_pos_encoding=True)
    return network


def untrained(repository: str, config: str) -> nn.Module:
    kind, settings, options = _class_and_config(repository, config)
    return _at_any_size(kind(settings, **options))


def with_weights(repository: str, config: str, state: dict[str, torch.Tensor], path: Path) -> nn.Module:
    kind, settings, options = _class_and_config(repository, config)
    with reading(path, f"the weights of {repository}"):
        network, loaded = kind.from_pretrained(
            None, config=settings, state_dict=state, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(loaded["missing_keys"]):
        raise StriateError(f"{path} has no weights for {listing(missing)}. Is it a checkpoint of {repository}?")
    return _at_any_size(network)
