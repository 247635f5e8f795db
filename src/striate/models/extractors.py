"""A model's extractor, with the input that the model expects."""

from collections.abc import Iterator, Sequence

import torch

from striate.features.source import Extractor, Layer, Source
from striate.models.kind import Shown, model_kind


def build_extractor(
    source: Source,
    layers: Sequence[Layer],
    shape: tuple[int, int],
    device: torch.device,
    z_score: tuple[float, float] = (0, 1),
) -> Extractor:
    """`z_score` is the mean and SD that the images were z-scored by, for models that want another scale."""
    model = model_kind(source).extractor(source, layers, Shown(shape), device)

    def extract(images: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
        if source.square:  # pad with the mean grey, so that nothing is stretched or cut off
            down, across = (source.size - side for side in shape)
            images = torch.nn.functional.pad(images, (across // 2, across - across // 2, down // 2, down - down // 2))
        if source.normalise:
            mean, sd = (images.new_tensor(values).view(-1, 1, 1) for values in source.normalise)
            images = (images * z_score[1] + z_score[0] - mean) / sd
        return model(images)

    return extract
