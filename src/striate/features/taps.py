"""Reading layers out of any torch module, by hooks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from math import log
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from striate.features.source import Layer

_MOST_EXTRA_TOKENS = 16  # class and register tokens, which come before the patches


class _Enough(Exception):
    """Ends a forward pass at the last layer that is wanted."""


@dataclass(frozen=True)
class Call:
    """The nth time that a module ran. One ReLU object often serves several places."""

    module: str
    number: int


def watch(network: nn.Module, images: torch.Tensor, see: Callable[[Call, torch.Tensor], bool | None]) -> None:
    """Show `see` each module's output as it is made, until it returns True."""
    calls: Counter[str] = Counter()

    def hook_for(name: str) -> Callable:
        def hook(module: nn.Module, inputs: Any, output: Any) -> None:
            calls[name] += 1
            tensors = [leaf for leaf in tree_leaves(output) if isinstance(leaf, torch.Tensor)]
            if tensors and see(Call(name, calls[name]), tensors[0]):
                raise _Enough

        return hook

    with ExitStack() as hooks, suppress(_Enough):
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_hook(hook_for(name or "output")))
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
            found[layer.name] = as_layer(output, layer).clone(memory_format=torch.contiguous_format)
        return len(found) == len(wanted)

    watch(network, images, see)
    yield from found.items()


def as_layer(output: torch.Tensor, layer: Layer) -> torch.Tensor:
    if output.ndim == 4 and output.shape[1:] == (layer.shape[-1], *layer.shape[:-1]):
        return output.permute(0, 2, 3, 1)
    if output.ndim == 3 and len(layer.shape) == 3:
        output = output[:, -layer.shape[0] * layer.shape[1] :]
    return output.reshape(len(output), *layer.shape)


def trace_shapes(network: nn.Module, channels: int, shape: tuple[int, int]) -> tuple[dict[Call, tuple[int, ...]], str]:
    """Each call's output shape as a layer, in order, and the error, if any, at which the pass ended."""
    raw: list[dict[Call, torch.Size]] = [{}, {}]
    error = ""
    for batch, seen in enumerate(raw, 1):
        try:
            with torch.no_grad():
                images = torch.zeros(batch, channels, *shape)
                watch(network, images, lambda call, output, seen=seen: seen.update({call: output.shape}))  # type: ignore[misc]
        except (RuntimeError, AssertionError, ValueError) as failure:
            error = str(failure).strip().partition("\n")[0]

    shapes: dict[Call, tuple[int, ...]] = {}
    modules, grid = dict(network.named_modules()), None
    for call, size in raw[1].items():
        if len(size) < 2 or (size[0], raw[0].get(call, size)[0]) != (2, 1):
            continue  # its first axis is not the images
        shapes[call] = (size[1:].numel(),)
        if len(size) == 4:
            # Channels come first, unless only the axes before the last have the image's proportions.
            skew = [abs(log(size[axis] * shape[1] / (size[axis + 1] * shape[0]))) for axis in (1, 2)]
            shapes[call] = tuple(size[1:]) if skew[0] < 0.1 and skew[1] > 0.7 else (*size[2:], size[1])
            grid = shapes[call][:2] if grid is None or _is(modules.get(call.module), ("Conv", "Pool")) else grid
        elif len(size) == 3 and grid and 0 <= size[1] - grid[0] * grid[1] <= _MOST_EXTRA_TOKENS:
            shapes[call] = (*grid, size[2])
    return shapes, error


def default_taps(network: nn.Module, shapes: dict[Call, tuple[int, ...]]) -> list[Call]:
    """Each block's output, and outside blocks each stage after its nonlinearity; spatial maps if there are any."""
    units = dict(_units(network, ""))
    calls = [call for call in shapes if call.module in units and not _is(units[call.module], _PASSIVE)]
    taps = []
    for place, call in enumerate(calls):
        module = units[call.module]
        following = units[calls[place + 1].module] if place + 1 < len(calls) else None
        unfinished = _is(module, ("Conv", "Linear", "Norm")) and _is(following, ("Norm", *_ACTIVATIONS))
        loose_norm = _is(module, ("Norm",)) and not (place and _is(units[calls[place - 1].module], ("Conv",)))
        if not (unfinished or loose_norm):
            taps.append(call)
    return [call for call in taps if len(shapes[call]) == 3] or taps or list(shapes)[-1:]


_PASSIVE = ("Dropout", "Identity", "Flatten", "Permute", "Softmax", "Adaptive", "Head")
_ACTIVATIONS = ("ReLU", "ELU", "SiLU", "Tanh", "Sigmoid", "Softplus", "Hardswish", "Mish")


def _is(module: nn.Module | None, kinds: Collection[str]) -> bool:
    name = type(module).__name__
    is_leaf = "Head" in name or "Adaptive" in name or not (module is not None and list(module.children()))
    return is_leaf and any(kind in name for kind in kinds)


def _units(module: nn.Module, prefix: str) -> Iterator[tuple[str, nn.Module]]:
    """Look inside plain containers, and inside stages: modules that hold a row of like blocks."""
    for name, child in module.named_children():
        rows = [
            [type(block) for block in part.children() if any(block.children())]
            for part in child.children()
            if _is_container(part)
        ]
        if _is_container(child) or any(len(row) > len(set(row)) for row in rows):
            yield from _units(child, f"{prefix}{name}.")
        else:
            yield prefix + name, child


def _is_container(module: nn.Module) -> bool:
    return type(module) in (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def receptive_fields(network: nn.Module, channels: int, calls: Collection[Call]) -> dict[Call, int]:
    """The width, in pixels, that each unit of a map sees; left out where it is global or over about 700.

    A column of NaN spoils exactly the units that see it. Over every offset within one stride, the number
    of spoilt columns of a map adds up to the width of a receptive field.
    """
    offsets, width = 32, 1536
    images = torch.zeros(offsets, channels, 32, width)
    images[range(offsets), :, :, range(width // 2, width // 2 + offsets)] = torch.nan
    fields = {}

    def see(call: Call, output: torch.Tensor) -> None:
        if call in calls and output.ndim == 4:
            spoilt = output.amax((1, 2)).isnan()
            stride = round(width / spoilt.shape[1])
            if spoilt.any() and not spoilt[:, [0, -1]].any() and stride and offsets % stride == 0:
                fields[call] = int(spoilt.sum()) * stride // offsets

    with torch.no_grad(), suppress(RuntimeError, AssertionError, ValueError):
        watch(network, images, see)
    return fields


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
