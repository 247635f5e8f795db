"""The authors' recipe: minibatch Adam on batch-normalised features, stopped early.

Its learned scale is not penalised, so this is not quite the problem that the exact solver solves.
"""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import nn

from striate.progress import progress
from striate.readouts.descent import pointwise_loss
from striate.readouts.design import Design
from striate.readouts.losses import Targets
from striate.readouts.solution import NeuronFit, Solution

BATCH, LEARNING_RATE, EPSILON = 256, 1e-4, 1e-4
CHECK_EVERY, PATIENCE, STAGE_STEPS, STAGES = 100, 10, 10_000, 3


def mean_loss(drive: torch.Tensor, response: torch.Tensor, share: torch.Tensor, loss: int) -> torch.Tensor:
    """Each neuron's loss over (stimulus, neuron), weighted by `share`, and averaged over neurons."""
    return (pointwise_loss(drive, response, loss) * share).sum(0).mean()


def solve_adam(
    design: Design, trials: np.ndarray, validation: Targets, loss: int, penalty: float, device: torch.device
) -> Solution:
    """`trials` is (repeat, training stimulus, neuron); `validation` describes the first held-out stimuli."""
    train = Targets.from_trials(trials)
    fits = NeuronFit.constants(train, loss)
    n_features = len(design.train)
    if n_features == 0:
        return Solution.collect(fits, design, loss)

    def tensor(values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=device).contiguous()

    # Our features are already standardised, so the recipe's epsilon cannot favour one layer over another.
    features = tensor(design.train.T)
    held_out = tensor(design.standardised(slice(validation.response.shape[1])).T)
    held_out_targets = tensor(validation.response.T), tensor(validation.share.T)
    repeat, stimulus = np.nonzero(np.isfinite(trials).any(2))
    responses, rows = tensor(trials[repeat, stimulus]), torch.as_tensor(stimulus, device=device)

    generator = torch.Generator().manual_seed(0)
    norm, linear = nn.BatchNorm1d(n_features, eps=EPSILON, momentum=0.1), nn.Linear(n_features, len(fits))
    nn.init.trunc_normal_(linear.weight, std=0.01, a=-0.02, b=0.02, generator=generator)
    nn.init.zeros_(linear.bias)
    model = nn.Sequential(norm, linear).to(device)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    batches = _batches(len(rows), generator)

    def step() -> None:
        batch = next(batches)
        observed = responses[batch].isfinite()
        share = observed / observed.sum(0).clamp(min=1)
        optimiser.zero_grad()
        mean_loss(model(features[rows[batch]]), responses[batch].nan_to_num(), share, loss).backward()
        assert linear.weight.grad is not None
        linear.weight.grad.add_(linear.weight.detach().sign(), alpha=penalty / len(fits))
        optimiser.step()

    best, best_state = np.inf, deepcopy(model.state_dict())
    with progress("Adam steps", total=STAGES * STAGE_STEPS) as counter:
        for _ in range(STAGES):
            checks_without_gain = 0
            for _ in range(STAGE_STEPS // CHECK_EVERY):
                model.train()
                for _ in range(CHECK_EVERY):
                    step()
                counter.update(CHECK_EVERY)
                with torch.no_grad():
                    value = mean_loss(model.eval()(held_out), *held_out_targets, loss).item()
                checks_without_gain += 1
                if value < best:
                    best, best_state, checks_without_gain = value, deepcopy(model.state_dict()), 0
                if checks_without_gain == PATIENCE:
                    break
            model.load_state_dict(best_state)
            optimiser.param_groups[0]["lr"] /= 3

    state = {name: value.double().cpu().numpy() for name, value in best_state.items()}
    gain = state["0.weight"] / np.sqrt(state["0.running_var"] + EPSILON)
    intercepts = state["1.bias"] + state["1.weight"] @ (state["0.bias"] - gain * state["0.running_mean"])
    status = "ok" if checks_without_gain == PATIENCE and np.isfinite(best) else "not_converged"
    for neuron, weights in enumerate(state["1.weight"] * gain):
        if fits[neuron].status == "ok":
            fits[neuron] = NeuronFit(np.arange(n_features), weights, intercepts[neuron], penalty, status)
    return Solution.collect(fits, design, loss)


def _batches(count: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
    size = min(BATCH, count)
    while True:
        yield from torch.randperm(count, generator=generator)[: count // size * size].split(size)
