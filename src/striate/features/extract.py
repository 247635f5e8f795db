"""Running a model over the stimuli."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from striate.features.gabor import gabor_extractor
from striate.features.networks import network_extractor
from striate.features.source import Extractor, ImageList, Layer, Source


def build_extractor(
    source: Source,
    layers: Sequence[Layer],
    shape: tuple[int, int],
    device: torch.device,
    z_score: tuple[float, float] = (0, 1),
) -> Extractor:
    """`z_score` is the mean and SD that the images were z-scored by, for models that want another scale."""
    if source.is_foreign:
        from striate.features.foreign import foreign_extractor

        model = foreign_extractor(source, layers, (source.size, source.size) if source.square else shape, device)
    elif source.name == "pixels":
        model = _pixels
    elif source.name == "gabor":
        model = gabor_extractor(source.variant, layers, shape, device)
    else:
        model = network_extractor(source, [layer.name for layer in layers], device)

    def extract(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        if source.square:  # pad with the mean grey, so that nothing is stretched or cut off
            down, across = (source.size - side for side in shape)
            images = torch.nn.functional.pad(images, (across // 2, across - across // 2, down // 2, down - down // 2))
        if source.normalise:
            mean, sd = (images.new_tensor(values).view(-1, 1, 1) for values in source.normalise)
            images = (images * z_score[1] + z_score[0] - mean) / sd
        return model(images)

    return extract


def precomputed_extractor(source: Source, layers: Sequence[Layer], images: ImageList) -> tuple[Extractor, np.ndarray]:
    """An extractor, and what to show it in place of the images: their row numbers."""
    from striate.features.precomputed import read_rows

    assert source.features
    read = read_rows(source.features, layers, images)

    def extract(rows: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        return ((name, torch.from_numpy(values)) for name, values in read(rows.flatten().cpu().numpy()))

    return extract, np.arange(len(images.used)).reshape(-1, 1, 1, 1)


def _pixels(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    yield "pixels", images.permute(0, 2, 3, 1)


def run_model(
    extractor: Extractor, images: np.ndarray, device: torch.device
) -> Iterator[tuple[slice, str, torch.Tensor]]:
    """Each batch's rows, with each layer's name and values. `images` is (image, y, x, channel)."""
    # On a CPU, batches whose activations stay in the cache are the fastest.
    pixels = 2**16 if device.type == "cpu" else 2**21
    step = max(4, pixels // (images.shape[1] * images.shape[2]))
    for start in range(0, len(images), step):
        batch = torch.from_numpy(images[start : start + step]).to(device).permute(0, 3, 1, 2)
        for name, values in extractor(batch):
            yield slice(start, start + len(batch)), name, values
