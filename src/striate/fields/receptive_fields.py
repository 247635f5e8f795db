"""Where a readout looks."""

import numpy as np


def centres_and_sizes(fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (neuron, y, x) lengths of weights: each one's row and column, and its SD along either, in cells.

    Noise leaves a little weight everywhere, so a place counts only by what it has above a tenth of the peak's energy.
    """
    energy = fields.reshape(len(fields), -1).astype(float) ** 2
    energy = np.maximum(energy - energy.max(1, keepdims=True) / 10, 0)
    total = energy.sum(1, keepdims=True)
    shares, cells = energy / np.where(total > 0, total, np.nan), np.indices(fields.shape[1:]).reshape(2, -1).T
    centres = shares @ cells
    return centres, np.sqrt(np.maximum(shares @ cells**2 - centres**2, 0).mean(1))
