"""Which axis of a module's output is which. Networks do not say, so it is worked out from a few forward passes."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from math import log
from typing import NamedTuple

import torch
from torch import nn

from striate.features.taps import Call, watch

_MOST_EXTRA_TOKENS = 16  # class and register tokens
_CHANNELS_FIRST = (nn.Conv2d, nn.BatchNorm2d, nn.GroupNorm, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d)


class Layout(NamedTuple):
    """As the fields of a `Layer`."""

    shape: tuple[int, ...]
    image_axis: int
    channels_last: bool
    patches_first: bool = False


def probes(count: int, shape: tuple[int, ...]) -> torch.Tensor:
    """Images of noise, each of another contrast and brightness."""
    levels = torch.arange(count).view(-1, 1, 1, 1)
    return torch.randn(count, *shape, generator=torch.Generator().manual_seed(0)) * (1 + levels) + levels


def _sizes(network: nn.Module, images: torch.Tensor) -> tuple[dict[Call, torch.Size], str]:
    """Of each call's output; and the error, if any, at which the pass ended."""
    sizes: dict[Call, torch.Size] = {}
    try:
        with torch.no_grad():
            watch(network, images, lambda call, output: sizes.update({call: output.shape}))
    except Exception as failure:  # a user's code may raise anything
        return sizes, f"{type(failure).__name__}: " + str(failure).strip().partition("\n")[0]
    return sizes, ""


def _changed_axes(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(first)) if first[axis] != second[axis]] if len(first) == len(second) else []


def trace_layouts(network: nn.Module, channels: int, shape: tuple[int, int]) -> tuple[dict[Call, Layout], str]:
    """Each call's layout, in order, and the error, if any, at which the pass ended."""
    sizes, error = _sizes(network, probes(2, (channels, *shape)))
    more = _sizes(network, probes(3, (channels, *shape)))[0]
    wider = _sizes(network, probes(2, (channels, shape[0], 2 * shape[1])))[0]

    layouts: dict[Call, Layout] = {}
    modules = dict(network.named_modules())
    grid: tuple[int, ...] = ()  # of the latest map
    last = False  # whether that had its channels last
    patches_first = None
    for call, size in sizes.items():
        axes = _changed_axes(size, more.get(call, ()))
        if len(size) < 2 or len(axes) != 1 or size[axes[0]] != 2:
            continue  # no one axis is the images
        axis, module = axes[0], modules.get(call.module)
        rest = (*size[:axis], *size[axis + 1 :])
        layouts[call] = Layout((torch.Size(rest).numel(),), axis, False)
        if len(rest) == 3:
            # Which axis grows with the image's width tells, unless the network takes only one size.
            widened = _changed_axes(size, wider.get(call, ()))
            last = widened == [2] if widened in ([2], [3]) else _channels_last(module, rest, grid or shape, last)
            layouts[call] = Layout(rest if last else (*rest[1:], rest[0]), axis, last)
            places = layouts[call].shape[:2]
            resamples = any(kind in type(module).__name__ for kind in ("Conv", "Pool", "Merging"))
            if not grid or (resamples and places != (1, 1)):
                grid = places
        elif len(rest) == 2 and (patches := _grid_of_tokens(rest[0], grid)):
            if patches_first is None and rest[0] > patches[0] * patches[1]:
                patches_first = _class_token_is_last(network, probes(3, (channels, *shape)), rest[0])
            layouts[call] = Layout((*patches, rest[1]), axis, True, bool(patches_first))
    return layouts, error


def _class_token_is_last(network: nn.Module, images: torch.Tensor, n_tokens: int) -> bool:
    """Until attention has mixed them, a class token is the same for every image."""
    found: list[torch.Tensor] = []

    def look(module: nn.Module, inputs: tuple) -> None:
        shape = getattr(inputs[0], "shape", ()) if inputs else ()
        if len(shape) == 3 and set(shape[:2]) == {len(images), n_tokens} and not found:
            found.append(inputs[0].movedim(list(shape).index(len(images)), 0).clone())

    with ExitStack() as hooks, torch.no_grad(), suppress(Exception):
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(look))
        watch(network, images, lambda call, output: bool(found))
    return any(tokens[0, -1].equal(tokens[1, -1]) and not tokens[0, 0].equal(tokens[1, 0]) for tokens in found)


def _channels_last(module: nn.Module | None, size: tuple[int, ...], grid: tuple[int, ...], before: bool) -> bool:
    """Two axes have the proportions of the map before. If either two do, the order has not changed."""
    if isinstance(module, _CHANNELS_FIRST):
        return False
    if type(module) in (nn.Linear, nn.LayerNorm) and size[0] == size[1] == size[2]:
        return True
    as_last, as_first = (abs(log(size[axis] * grid[1] / (size[axis + 1] * grid[0]))) for axis in (0, 1))
    if size[:2] == grid != size[1:] or size[1:] == grid != size[:2]:
        return size[:2] == grid
    return before if abs(as_last - as_first) < 0.05 else as_last < as_first


def _grid_of_tokens(count: int, grid: tuple[int, ...]) -> tuple[int, ...] | None:
    """That of the latest map; or one that merging patches has halved since."""
    if grid and 0 <= count - grid[0] * grid[1] <= _MOST_EXTRA_TOKENS:
        return grid
    while grid and min(grid) > 2:
        grid = tuple((side + 1) // 2 for side in grid)
        if count == grid[0] * grid[1]:
            return grid
    return None


def receptive_fields(network: nn.Module, channels: int, layouts: Mapping[Call, Layout]) -> dict[Call, int]:
    """The width, in pixels, that each unit of a map sees; left out where it is global or over about 700.

    A column of NaN spoils exactly the units that see it. Over every offset within one stride, the number
    of spoilt columns of a map adds up to the width of a receptive field.
    """
    offsets, width = 32, 1536
    images = torch.zeros(offsets, channels, 32, width)
    images[range(offsets), :, :, range(width // 2, width // 2 + offsets)] = torch.nan
    fields = {}

    def see(call: Call, output: torch.Tensor) -> None:
        if call in layouts and output.ndim == 4 and layouts[call].image_axis == 0:
            spoilt = output.amax((1, 3) if layouts[call].channels_last else (1, 2)).isnan()
            stride = round(width / spoilt.shape[1])
            if spoilt.any() and not spoilt[:, [0, -1]].any() and stride and offsets % stride == 0:
                fields[call] = int(spoilt.sum()) * stride // offsets

    with torch.no_grad(), suppress(Exception):
        watch(network, images, see)
    return fields
