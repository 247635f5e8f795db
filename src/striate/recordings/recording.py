"""The one form that every recording takes, whatever files it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from striate.stimuli.batches import Images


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
