"""The one form that every recording takes, whatever files it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np


class Images(Protocol):
    """An array (image, y, x) or (image, y, x, rgb), which may stay on disk until it is sliced."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


@dataclass
class Recording:
    images: Images
    trials: np.ndarray  # (repeat, stimulus, neuron), NaN for no trial
    source: str  # what to call the images in messages
    # Optional labels: stimulus_name, family, image_type, split; and neuron, session, subject.
    by_stimulus: dict[str, np.ndarray] = field(default_factory=dict)
    by_neuron: dict[str, np.ndarray] = field(default_factory=dict)
    true_rate: np.ndarray | None = None  # (stimulus, neuron), known only in a simulation
    notes: dict[str, Any] = field(default_factory=dict)  # facts for the report

    @property
    def stimulus_names(self) -> np.ndarray:
        return self.by_stimulus.get("stimulus_name", np.arange(self.images.shape[0]))


def batches(images: Images, pixels: int = 2**23) -> Iterator[tuple[int, np.ndarray]]:
    """Each batch of about so many pixels, with the number of its first image."""
    step = max(1, pixels // int(np.prod(images.shape[1:])))
    for start in range(0, images.shape[0], step):
        yield start, np.asarray(images[start : start + step])
