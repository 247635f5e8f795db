"""Running a user's function that builds a network, and noting the files that it rests on."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import safetensors.torch
import torch
from torch import nn

from striate.errors import StriateError, suggestion

_WEIGHTS = (".pt", ".pth", ".ckpt", ".tar", ".bin", ".safetensors", ".npy", ".npz", ".pkl", ".mat", ".h5")
_listeners: list[list[Path]] = []


def _is_users(path: Path) -> bool:
    return not (path.is_relative_to(sys.base_prefix) or "site-packages" in path.parts)


def _note(file: Any) -> None:
    if isinstance(file, str | Path) and str(file).endswith(_WEIGHTS) and _is_users(path := Path(file).absolute()):
        _listeners[-1].append(path)


@cache
def _listen_for_opened_files() -> None:
    """Once, since Python cannot remove such a hook."""
    sys.addaudithook(lambda event, arguments: _note(arguments[0]) if _listeners and event == "open" else None)


@contextmanager
def _noting_weights(files: list[Path]) -> Iterator[None]:
    """A factory may load weights itself. safetensors opens its files outside Python, so it is asked directly."""
    safe_open = safetensors.safe_open

    def noting_open(filename: Any, *arguments: Any, **options: Any) -> Any:
        _note(filename)
        return safe_open(filename, *arguments, **options)

    _listen_for_opened_files()
    _listeners.append([])
    try:
        with patch.object(safetensors.torch, "safe_open", noting_open):
            yield
    finally:
        files += filter(Path.is_file, dict.fromkeys(_listeners.pop()))


@contextmanager
def _beside(file: Path, files: list[Path]) -> Iterator[None]:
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
            if path.is_absolute() and _is_users(path):
                files.append(path)
                del sys.modules[name]


def from_factory(factory: str, files: list[Path]) -> nn.Module:
    """`factory` is "file.py:function". The modules and weights that it reads are added to `files`."""
    file, _, function = factory.rpartition(":")
    try:
        with _beside(Path(file), files), _noting_weights(files):
            names = runpy.run_path(file)
            if function not in names:
                public = [name for name in names if not name.startswith("_")]
                raise StriateError(f'{file} defines no "{function}". {suggestion(function, public)}')
            network = names[function]()
    except StriateError:
        raise
    except Exception as error:
        raise StriateError(f"{factory} failed: {type(error).__name__}: {error}") from error
    if isinstance(network, torch.jit.ScriptModule):
        raise StriateError(f"{factory} returns TorchScript, whose layers cannot be read. Build it from its code.")
    if not isinstance(network, nn.Module):
        raise StriateError(f"{factory} must return a torch.nn.Module, but returned {type(network).__name__}.")
    if any(map(nn.parameter.is_lazy, network.parameters())):
        raise StriateError(f"{factory} has lazy modules with no weights yet. Let it run them on one image.")
    return network
