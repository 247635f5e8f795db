"""Images that may not fit in memory."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np


class Images(Protocol):
    """An array (image, y, x) or (image, y, x, rgb), which may stay on disk until it is sliced."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def batches(images: Images, pixels: int = 2**23) -> Iterator[tuple[int, np.ndarray]]:
    """Each batch of about so many pixels, with the number of its first image."""
    step = max(1, pixels // int(np.prod(images.shape[1:])))
    for start in range(0, images.shape[0], step):
        yield start, np.asarray(images[start : start + step])
