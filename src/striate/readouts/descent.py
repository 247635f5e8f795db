"""Training a torch model of the neurons by AdamW, stopped early on validation stimuli."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import nn

from striate.errors import StriateError
from striate.progress import progress
from striate.readouts.losses import GAUSSIAN, POISSON_EXP, Targets

PARTS = 3  # with one, a neuron could not sum features that lie at different places
BATCH, LEARNING_RATE = 64, 0.02
# Small recordings get more epochs, and an average over the last steps is what is judged and kept.
FEWEST_STEPS_PER_EPOCH, AVERAGED_SHARE = 30, 0.04


def pointwise_loss(drive: torch.Tensor, response: torch.Tensor, loss: int) -> torch.Tensor:
    if loss == GAUSSIAN:
        return 0.5 * (drive - response) ** 2
    log_rate = drive if loss == POISSON_EXP else drive.clamp(max=1) - 1 + drive.clamp(min=1).log()
    return log_rate.exp() - response * log_rate


class SpaceByChannel(nn.Module):
    """For each neuron, the sum of a few parts: a weighted mean over places, then a weighted sum over channels."""

    def __init__(self, neurons: int, places: int, channels: int) -> None:
        super().__init__()
        self.place_logits = nn.Parameter(0.02 * torch.randn(neurons * PARTS, places))
        self.channel = nn.Parameter(0.01 * torch.randn(neurons * PARTS, channels))
        self.bias = nn.Parameter(torch.zeros(neurons))

    @property
    def space(self) -> torch.Tensor:
        # The factor lets a field sharpen as quickly as the other weights grow. The floor avoids subnormals.
        logits = 10 * self.place_logits
        return (logits - logits.amax(1, keepdim=True).detach()).clamp(min=-30).softmax(1)

    def weights(self) -> torch.Tensor:
        """(neuron, place, channel)."""
        parts = len(self.bias), PARTS, -1
        return (self.space.view(parts).mT @ self.channel.view(parts)).detach()

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """From (stimulus, place, channel)."""
        terms = torch.conv1d(maps, self.space[:, :, None]) * self.channel
        return terms.view(len(maps), len(self.bias), -1).sum(2) + self.bias


def descend(
    model: nn.Module,
    decay: Callable[[str, nn.Parameter], float],
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    inputs: tuple[torch.Tensor, torch.Tensor],
    targets: tuple[Targets, Targets],
    epochs: int,
) -> int:
    """Leave `model` at its best on validation, and return that epoch.

    `inputs` and `targets` are for training and validation; `loss` gives a value for each stimulus and neuron.
    """
    train, validation = (
        (x, *(torch.as_tensor(np.float32(values.T), device=x.device) for values in (each.response, each.share)))
        for x, each in zip(inputs, targets, strict=True)
    )
    size = min(BATCH, len(train[0]))
    per_pass = len(train[0]) // size
    passes = -(-FEWEST_STEPS_PER_EPOCH // per_pass)
    steps = epochs * passes * per_pass
    groups = [{"params": [value], "weight_decay": decay(name, value)} for name, value in model.named_parameters()]
    optimiser = torch.optim.AdamW(groups, LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1, cycle_momentum=False)
    average = deepcopy(model).eval()
    pairs = [
        pair
        for pair in zip(average.state_dict().values(), model.state_dict().values(), strict=True)
        if pair[0].is_floating_point()
    ]

    def total(network: nn.Module, data: tuple[torch.Tensor, ...], rows: torch.Tensor) -> torch.Tensor:
        return (loss(network(data[0][rows]), data[1][rows]) * data[2][rows]).sum(0).mean()

    best, best_epoch, best_state = np.inf, 0, None
    model.train()
    for epoch in progress("epochs", range(1, epochs + 1)):
        order = torch.cat([torch.randperm(len(train[0]))[: per_pass * size] for _ in range(passes)])
        for rows in order.split(size):
            optimiser.zero_grad()
            (per_pass * total(model, train, rows)).backward()
            optimiser.step()
            schedule.step()
            for kept, current in pairs:
                kept.lerp_(current, min(1, 1 / (AVERAGED_SHARE * steps)))
        with torch.no_grad():
            value = sum(
                total(average, validation, rows).item() for rows in torch.arange(len(validation[0])).split(2 * BATCH)
            )
        if value < best:
            best, best_epoch, best_state = value, epoch, deepcopy(average.state_dict())
    if best_state is None:
        raise StriateError("Training diverged: the validation loss was never finite.")
    model.load_state_dict(best_state)
    model.eval()
    return best_epoch
