"""The layers of a network that are fitted unless the user names others."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import torch
from torch import nn

from striate.features.taps import Call, watch

_PASSIVE = ("Dropout", "Identity", "Flatten", "Permute", "Softmax", "Adaptive", "Head")
_ACTIVATIONS = ("ReLU", "ELU", "SiLU", "Tanh", "Sigmoid", "Softplus", "Hardswish", "Mish")
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def default_taps(network: nn.Module, shapes: dict[Call, tuple[int, ...]], images: torch.Tensor) -> list[Call]:
    """Each block's output, and outside blocks each stage after its nonlinearity; spatial maps if there are any."""
    units = dict(_units(network, "", _depth(network), {call.module for call in shapes}))
    # A nonlinearity that is called as a function counts as the module that it stands for.
    units |= {call.module: nn.ReLU() for call in shapes if call.module.rpartition("+")[0] in units}
    calls = [call for call in shapes if call.module in units and not _is(units[call.module], _PASSIVE)]
    taps = []
    for place, call in enumerate(calls):
        module = units[call.module]
        following = units[calls[place + 1].module] if place + 1 < len(calls) else None
        unfinished = _is(module, ("Conv", "Linear", "Norm")) and _is(following, ("Norm", *_ACTIVATIONS))
        loose_norm = _is(module, ("Norm",)) and not (place and _is(units[calls[place - 1].module], ("Conv",)))
        if not (unfinished or loose_norm):
            taps.append(call)
    maps = [call for call in taps if len(shapes[call]) == 3]
    return _with_outer_blocks(network, maps, shapes, images) if maps else taps or list(shapes)[-1:]


def _with_outer_blocks(
    network: nn.Module, taps: list[Call], shapes: dict[Call, tuple[int, ...]], images: torch.Tensor
) -> list[Call]:
    """A module that was looked into may still add something of its own, such as a residual sum."""
    modules = dict(network.named_modules())
    around = {tap.module[:end] for tap in taps for end, letter in enumerate(tap.module) if letter == "."}
    outer = {name for name in around if not isinstance(modules[name], _CONTAINERS)}
    chosen, inner = set(taps), [torch.empty(0)]

    def see(call: Call, output: torch.Tensor) -> None:
        if len(shapes.get(call, ())) != 3 or not (call.module.rpartition(".")[0] in around or call.module in outer):
            return
        values = output.flatten().sort().values  # the same, however its axes were ordered
        if call.module in outer and not torch.equal(values, inner[0]):
            chosen.add(call)
        inner[0] = values

    if outer:
        with torch.no_grad(), suppress(Exception):
            watch(network, images, see)
    return [call for call in shapes if call in chosen]


def _is(module: nn.Module | None, kinds: Collection[str]) -> bool:
    name = type(module).__name__
    is_leaf = "Head" in name or "Adaptive" in name or not (module is not None and list(module.children()))
    return is_leaf and any(kind in name for kind in kinds)


def _units(module: nn.Module, prefix: str, total: int, called: set[str]) -> Iterator[tuple[str, nn.Module]]:
    """Look inside plain containers, stages and wrappers, but not inside a block."""
    siblings = [type(child) for child in module.children()]
    for name, child in module.named_children():
        wraps = siblings.count(type(child)) == 1 and _depth(child) > total / 2 and any(child.children())
        only_holds = prefix + name not in called and type(child) is nn.Module  # as in a traced graph
        if type(child) in _CONTAINERS or only_holds or wraps or _holds_blocks(child):
            yield from _units(child, f"{prefix}{name}.", _depth(child) if wraps else total, called)
        else:
            yield prefix + name, child


def _depth(module: nn.Module) -> int:
    """Its weighted layers."""
    return sum(isinstance(part, nn.Conv2d | nn.Linear) for part in module.modules())


def _holds_blocks(module: nn.Module) -> bool:
    """Whether there is a row of like blocks anywhere inside. A convolution with its norm and ReLU is no block."""
    for part in module.modules():
        if type(part) in _CONTAINERS or isinstance(part, nn.Sequential):
            row = [type(block) for block in part.children() if _depth(block) > 1 and type(block) not in _CONTAINERS]
            if len(row) > len(set(row)):
                return True
    return False
