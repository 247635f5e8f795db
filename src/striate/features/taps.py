"""Reading layers out of any torch module, by hooks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from striate.features.source import Layer


class _Enough(Exception):
    """Ends a forward pass at the last layer that is wanted."""


@dataclass(frozen=True)
class Call:
    """The nth time that a module ran. One ReLU object often serves several places."""

    module: str
    number: int


_FUNCTIONS = ("relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "softplus", "hardswish", "mish", "tanh", "sigmoid")


class _Watcher(TorchFunctionMode):
    """Sees each module's output, and any nonlinearity that is applied to it as a function: `bn1+relu`."""

    def __init__(self, see: Callable[[Call, torch.Tensor], bool | None]) -> None:
        super().__init__()
        self._see, self._calls = see, Counter[str]()
        self._latest: tuple[str, torch.Tensor | None] = ("", None)

    def _show(self, name: str, output: torch.Tensor) -> None:
        self._calls[name] += 1
        if self._see(Call(name, self._calls[name]), output):
            raise _Enough

    def before(self, module: nn.Module, inputs: Any) -> None:
        self._latest = ("", None)

    def after(self, name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if tensors := [leaf for leaf in tree_leaves(output) if isinstance(leaf, torch.Tensor)]:
            self._show(name, tensors[0])
            if tensors[0] is not self._latest[1]:
                self._latest = (name, tensors[0])

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.dtype in (torch.float16, torch.bfloat16):
            return result.float()  # the weights are float32, though the network's own code may call .half()
        function = getattr(func, "__name__", "").removesuffix("_")
        if function in _FUNCTIONS and args and args[0] is self._latest[1]:
            self._show(f"{self._latest[0]}+{function}", result)
        return result


def watch(network: nn.Module, images: torch.Tensor, see: Callable[[Call, torch.Tensor], bool | None]) -> None:
    """Show `see` each module's output as it is made, until it returns True."""
    with ExitStack() as hooks, suppress(_Enough), _Watcher(see) as watcher:
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(watcher.before))
            hooks.enter_context(module.register_forward_hook(partial(watcher.after, name or "output")))
        network(images)


def call_of(layer: str) -> Call:
    module, at, number = layer.rpartition("@")
    return Call(module, int(number)) if at and number.isdigit() else Call(layer, 1)


def read_taps(network: nn.Module, images: torch.Tensor, layers: Sequence[Layer]) -> Iterator[tuple[str, torch.Tensor]]:
    wanted = {call_of(layer.name): layer for layer in layers}
    found = {}

    def see(call: Call, output: torch.Tensor) -> bool:
        if layer := wanted.get(call):
            # A copy, since a later in-place ReLU or residual sum would overwrite it.
            found[layer.name] = as_layer(output, layer, len(images)).clone(memory_format=torch.contiguous_format)
        return len(found) == len(wanted)

    watch(network, images, see)
    yield from found.items()


def as_layer(output: torch.Tensor, layer: Layer, count: int) -> torch.Tensor:
    """(image, *layer.shape), for a batch of `count` images."""
    output = output.movedim(layer.image_axis, 0).float()
    if output.shape[1:] == (layer.shape[-1], *layer.shape[:-1]) and output.ndim == 4 and not layer.channels_last:
        return output.permute(0, 2, 3, 1)
    if output.ndim == 3 and len(layer.shape) == 3 and len(output) == count:
        patches = layer.shape[0] * layer.shape[1]
        output = output[:, :patches] if layer.patches_first else output[:, -patches:]
    return output.reshape(count, *layer.shape)


def weights_before(network: nn.Module, images: torch.Tensor, layers: Sequence[Layer]) -> set[str]:
    """The names of all parameters and buffers that the layers' values are computed from."""
    used: set[int] = set()

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            used.update(map(id, tree_leaves((args, kwargs))))
            return func(*args, **(kwargs or {}))

    with torch.no_grad(), Recorder():
        list(read_taps(network, images, layers))
    return {name for name, tensor in network.state_dict(keep_vars=True).items() if id(tensor) in used}
