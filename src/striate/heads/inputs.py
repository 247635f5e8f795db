"""What a head reads: some frozen layers, averaged down to its grid and side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from striate.compute import full_precision
from striate.errors import StriateError
from striate.features.extract import run_model
from striate.features.source import Extractor, Layer
from striate.progress import progress


def frozen_maps(
    extractor: Extractor, pixels: np.ndarray, layers: Sequence[Layer], grid: Any, device: torch.device
) -> torch.Tensor:
    """(image, y, x, channel), in float16."""
    ends = np.cumsum([layer.shape[2] for layer in layers])
    channels = {layer.name: slice(end - layer.shape[2], end) for layer, end in zip(layers, ends, strict=True)}
    maps = torch.empty((len(pixels), *grid, ends[-1]), dtype=torch.float16)
    # A fixed image sets each layer's unit, so that float16 holds it, and layers of any scale count alike.
    probe = np.random.default_rng(0).standard_normal((1, *pixels.shape[1:]), np.float32)
    with full_precision(), progress("images extracted", total=len(maps)) as counter:
        probed = run_model(extractor, probe, device)
        units = {name: values.square().mean().sqrt().item() or 1 for _, name, values in probed}
        for rows, name, values in run_model(extractor, pixels, device):
            averaged = torch.nn.functional.adaptive_avg_pool2d(values.permute(0, 3, 1, 2), grid) / units[name]
            maps[rows, ..., channels[name]] = averaged.permute(0, 2, 3, 1).cpu()
            if not maps[rows, ..., channels[name]].isfinite().all():
                raise StriateError(f'Layer "{name}" is NaN, infinite or 60,000 times its usual size for some images.')
            counter.update(rows.stop - counter.n)
    return maps
