"""Weights from files, without running anything that the files contain."""

import argparse
import pickle
from collections import OrderedDict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from striate.errors import StriateError, listing, reading

_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model", "net", "network")
# Left in parameter names by DataParallel (at any depth) and torch.compile.
_WRAPPER_MODULES = ("module", "_orig_mod")


def read_state(path: Path) -> dict[str, torch.Tensor]:
    """A state dict, which a training script may have wrapped in a dict of its own."""
    with reading(path, "a checkpoint"):
        if path.suffix == ".safetensors":
            state: Any = load_file(path)
        else:
            try:
                with torch.serialization.safe_globals([argparse.Namespace]):
                    state = torch.load(path, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError:
                raise StriateError(
                    f"{path} holds more than tensors, and loading it could run code. "
                    "Save the weights alone: torch.save(model.state_dict(), path)."
                ) from None
    while isinstance(state, Mapping) and (
        inner := [key for key in _WRAPPER_KEYS if isinstance(state.get(key), Mapping)]
    ):
        state = state[inner[0]]
    if not isinstance(state, Mapping):
        raise StriateError(f"{path} holds no state dict. Save one: torch.save(model.state_dict(), path).")
    tensors = OrderedDict((_unwrapped(str(name)), v) for name, v in state.items() if isinstance(v, torch.Tensor))
    if hasattr(state, "_metadata"):  # each module's version, by which it knows its older forms
        vars(tensors)["_metadata"] = {_unwrapped(name): version for name, version in state._metadata.items()}
    return tensors


def _unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPER_MODULES)


def load_weights(network: nn.Module, path: Path, needed: Collection[str] | None = None) -> None:
    """Load the `needed` weights, by default all. To leave one as it was initialised is an error."""
    state, own = read_state(path), network.state_dict()
    names = [n for n in own if (needed is None or n in needed) and not n.endswith("num_batches_tracked")]
    if missing := [name for name in names if _unwrapped(name) not in state]:
        raise StriateError(
            f"{path} has no weights for {listing(missing)}, which come before a layer to be fitted. "
            f"It holds {listing(state) or 'no tensors'}. Is it a checkpoint of this network?"
        )
    found = {name: state[_unwrapped(name)] for name in names}
    for name, value in found.items():
        if value.shape != own[name].shape:
            raise StriateError(
                f'{path}: "{name}" has shape {tuple(value.shape)} but the network needs '
                f"{tuple(own[name].shape)}. Is it a checkpoint of this network?"
            )
    own.update(found)  # this keeps the modules' versions, which some insist on
    network.load_state_dict(own)
