"""One member of a head, and its training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from striate.features.source import VARIANCE_FLOOR
from striate.fields.process import Observed
from striate.heads.layout import BATCH, WIDTH, steps_for

LEARNING_RATE, DECAY, DROPOUT = 3e-3, 1.0, 0.3
_PLACE_SPEED, _PLACE_DECAY = 10, 0.01  # a neuron's place must sharpen as quickly as the other weights grow
_COHORTS_IN_A_BATCH, _IMAGES_FOR_SCALE = 8, 256


class Member(nn.Module):
    """From (image, y, x, channel) to the same with its own channels: a mix of them, then one residual block."""

    mean: torch.Tensor
    sd: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix, self.norm = nn.Linear(channels, WIDTH, bias=False), nn.BatchNorm2d(WIDTH)
        spread = nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=WIDTH, bias=False)
        self.block = nn.Sequential(nn.ReLU(), spread, nn.Conv2d(WIDTH, WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH))
        for name in ("mean", "sd"):  # of each input channel
            self.register_buffer(name, torch.ones(channels))

    def forward(self, maps: torch.Tensor, kept: torch.Tensor | float = 1.0) -> torch.Tensor:
        mixed = self.norm(self.mix((maps - self.mean).mul_(kept / self.sd)).permute(0, 3, 1, 2))
        return (mixed + self.block(mixed)).relu().permute(0, 2, 3, 1)


class Taught(NamedTuple):
    """What one cohort gives a head to learn from."""

    rows: np.ndarray  # of the recording's images
    observed: Observed  # for those


class _Readout(nn.Module):
    """For each neuron of a cohort: a weighted mean over places, then a weighted sum over channels."""

    def __init__(self, taught: Taught, places: int, device: torch.device) -> None:
        super().__init__()
        observed, neurons = taught.observed, taught.observed.response.shape[1]
        self.mean, self.sd = observed.mean_of(observed.response), np.sqrt(observed.mean_of(observed.centred**2))
        varies = self.sd > 1e-12 * np.abs(self.mean)
        weight = varies * observed.precision / np.maximum(observed.precision.max(0), 1e-300)
        columns = observed.centred / np.where(varies, self.sd, 1), weight
        self.target, self.weight = (torch.tensor(each, dtype=torch.float32, device=device) for each in columns)
        self.place, self.channel, self.bias = (
            nn.Parameter(torch.zeros(neurons, *size, device=device)) for size in ([places], [WIDTH], [])
        )

    def loss(self, maps: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """`maps` is (image, place, channel)."""
        predicted = ((self.place.softmax(1) @ maps) * self.channel).sum(2) + self.bias
        return (self.weight[rows] * (predicted - self.target[rows]) ** 2).sum() / len(rows)

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each neuron's weights for places and for channels, and its intercept, in the units of its responses."""
        place, channel, bias = (
            each.detach().cpu().numpy() for each in (self.place.softmax(1), self.channel, self.bias)
        )
        return place, channel * self.sd[:, None], self.mean + bias * self.sd


def train_member(member: Member, maps: torch.Tensor, cohorts: Sequence[Taught], seed: int) -> list[tuple]:
    """Returns each cohort's `_Readout.weights`. With a generator each, members can train side by side."""
    random, device = torch.Generator().manual_seed(seed), member.mean.device
    seen = np.unique(np.concatenate([cohort.rows for cohort in cohorts]))
    variance, mean = torch.var_mean(maps[seen[:: -(-len(seen) // _IMAGES_FOR_SCALE)]].float(), (0, 1, 2), correction=0)
    member.mean[:], member.sd[:] = mean, (variance + VARIANCE_FLOOR * variance.mean()).sqrt().clamp(min=1e-20)
    readouts = [_Readout(cohort, maps.shape[1] * maps.shape[2], device) for cohort in cohorts]
    groups = [
        {"params": [*member.parameters(), *(value for each in readouts for value in (each.channel, each.bias))]},
        {"params": [each.place for each in readouts], "weight_decay": _PLACE_DECAY},
    ]
    steps, rates = steps_for(len(seen)), [LEARNING_RATE, _PLACE_SPEED * LEARNING_RATE]
    optimiser = torch.optim.AdamW(groups, weight_decay=DECAY, fused=True)  # type: ignore[arg-type]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.15)

    def kept(*shape: int) -> torch.Tensor:
        return (torch.rand(shape, generator=random) > DROPOUT).to(device) / (1 - DROPOUT)

    sizes = torch.tensor([len(cohort.rows) for cohort in cohorts], dtype=torch.float)
    member.train()
    for _ in range(steps):
        drawn = torch.multinomial(
            sizes, min(_COHORTS_IN_A_BATCH, int(sizes.count_nonzero())), generator=random
        ).tolist()
        rows = [torch.randint(int(sizes[number]), (BATCH // len(drawn),), generator=random) for number in drawn]
        images = np.concatenate([cohorts[number].rows[own.numpy()] for number, own in zip(drawn, rows, strict=True)])
        # One mask serves the whole batch of inputs: drawing one for each would cost more than the step.
        output = member(maps[images].to(device), kept(*maps.shape[1:])).flatten(1, 2)
        pieces = zip(drawn, (output * kept(*output.shape)).chunk(len(drawn)), rows, strict=True)
        optimiser.zero_grad()
        torch.stack([readouts[number].loss(own, among) for number, own, among in pieces]).mean().backward()
        optimiser.step()
        schedule.step()
    member.eval()
    return [each.weights() for each in readouts]
