"""A readout whose weights are the sum of a few products: a map over places times a weight for each channel."""

import numpy as np
import torch

from striate.compute import seeded_training
from striate.errors import StriateError
from striate.readouts.descent import SpaceByChannel, descend, pointwise_loss
from striate.readouts.design import Design
from striate.readouts.losses import GAUSSIAN, POISSON_ELU, Targets
from striate.readouts.solution import NeuronFit, Solution

EPOCHS = 20
DECAY = {"channel": 0.5, "place_logits": 0.1, "bias": 0.0}
GAIN = 0.3  # of a neuron's SD, for a unit of weight


class _Scaled(SpaceByChannel):
    """Starts at each neuron's mean, and moves in steps that suit its responses."""

    def __init__(self, places: int, channels: int, start: torch.Tensor, unit: torch.Tensor) -> None:
        super().__init__(len(start), places, channels)
        self.start, self.unit = start, unit

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.start + self.unit * super().forward(maps)


def solve_factorised(
    design: Design, shape: tuple[int, ...], train: Targets, validation: Targets, loss: int, device: torch.device
) -> Solution:
    """`shape` is the layer's (y, x, channel); `validation` describes the first held-out stimuli."""
    if len(shape) != 3:
        raise StriateError("The factorised readout needs a layer with rows, columns and channels.")
    fits = NeuronFit.constants(train, loss)
    usable = [n for n, fit in enumerate(fits) if fit.status == "ok"]
    if not (usable and len(design.train)):
        return Solution.collect(fits, design, loss)

    def maps(features: np.ndarray) -> torch.Tensor:
        """Constant and duplicated features, which the design has dropped, are zero."""
        whole = torch.zeros(features.shape[1], design.n_columns)
        whole[:, design.columns] = torch.from_numpy(features).T.float()
        return whole.view(len(whole), -1, shape[2]).to(device)

    train, validation = train.of(usable), validation.of(usable)
    mean, sd = train.moments()
    unit = sd if loss == GAUSSIAN else sd / (np.minimum(mean, 1) if loss == POISSON_ELU else mean)
    start, steps = (
        torch.as_tensor(np.array(v, np.float32), device=device)
        for v in ([fits[n].intercept for n in usable], GAIN * unit)
    )
    weight = torch.as_tensor(np.float32(1 / sd**2), device=device) if loss == GAUSSIAN else 1
    inputs = maps(design.train), maps(design.standardised(slice(validation.share.shape[1])))
    with seeded_training(0):
        model = _Scaled(shape[0] * shape[1], shape[2], start, steps).to(device)
        descend(
            model,
            lambda name, _: DECAY[name],
            lambda drive, y: weight * pointwise_loss(drive, y, loss),
            inputs,
            (train, validation),
            EPOCHS,
        )

    products, bias = model.weights().flatten(1).cpu().numpy(), model.bias.detach().cpu().numpy()
    for row, n in enumerate(usable):
        weights = GAIN * unit[row] * products[row, design.columns].astype(float)
        fits[n] = NeuronFit(
            np.arange(len(weights)), weights, fits[n].intercept + GAIN * unit[row] * bias[row], np.nan, "ok"
        )
    return Solution.collect(fits, design, loss)
