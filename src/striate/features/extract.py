"""Running a model over the stimuli."""

from collections.abc import Iterator

import numpy as np
import torch

from striate.features.source import Extractor


def run_model(
    extractor: Extractor, images: np.ndarray, device: torch.device
) -> Iterator[tuple[slice, str, torch.Tensor]]:
    """Each batch's rows, with each layer's name and values. `images` is (image, y, x, channel)."""
    # On a CPU, batches whose activations stay in the cache are the fastest.
    pixels = 2**16 if device.type == "cpu" else 2**21
    area = images.shape[1] * images.shape[2]
    step = max(pixels // area, min(12, 4 * pixels // area), 4)  # with too few, reading the weights takes the time
    for start in range(0, len(images), step):
        batch = torch.from_numpy(images[start : start + step]).to(device).permute(0, 3, 1, 2)
        for name, values in extractor(batch):
            yield slice(start, start + len(batch)), name, values
