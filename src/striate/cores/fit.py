"""Training a rung on a recording, storing it, and predicting with it.

A rung is the mean of several networks that differ only in their random start: their errors partly cancel.
"""

import numpy as np
import torch
import xarray as xr

from striate.compute import full_precision, seeded_training, weight_names
from striate.cores.network import Network
from striate.features.source import Layer
from striate.progress import progress
from striate.readouts.descent import PARTS, descend
from striate.readouts.fit import SplitRecording
from striate.readouts.losses import GAUSSIAN, Targets
from striate.readouts.solution import NeuronFit
from striate.study.models import Readout

PLACE_DECAY, CORE_DECAY = 0.1, 0.2
_SEEDS_APART = 1000  # a study has at most so many, so no two folds share one


def fit_core(
    images: np.ndarray, layer: Layer, seed: int, device: torch.device, recording: SplitRecording, readout: Readout
) -> xr.Dataset:
    """`images` is (image, y, x, 1). Neurons with nothing to learn from are left out of the training.

    Each fold has networks of its own. New images are predicted by the mean of them all.
    """
    family, (folds,) = recording.family(readout.family), recording.folds
    by_fold = zip(*(NeuronFit.constants(fold.train, GAUSSIAN) for fold in folds), strict=True)
    constants = [next((fit for fit in fits if fit.status != "ok"), fits[0]) for fits in by_fold]
    status = np.array([fit.status for fit in constants])
    usable, each = np.flatnonzero(status == "ok"), int(layer.parameters["members"])

    pixels, trained = torch.from_numpy(images).permute(0, 3, 1, 2).to(device), []
    for number, (rows, learn, judge, _) in enumerate(folds):
        inputs, targets = (pixels[rows.train], pixels[rows.validation]), (learn.of(usable), judge.of(usable))
        with seeded_training(seed + _SEEDS_APART * number):
            trained += [_train(layer, family, inputs, targets) for _ in progress("networks trained", range(each))]
    networks, epochs = zip(*trained, strict=True)

    space = np.zeros((len(status), *layer.shape[:2]), np.float32)
    for network in networks:
        space[usable] += network.readout.weights().norm(dim=2).view(-1, *layer.shape[:2]).cpu().numpy()
    by_neuron = {
        "n_weights": (status == "ok") * PARTS * (layer.shape[0] * layer.shape[1] + layer.shape[2]) * len(networks),
        "intercept": [fit.intercept for fit in constants],
        "penalty": np.full(len(status), np.nan),
        "status": status,
    }
    core = xr.Dataset({name: ("neuron", values) for name, values in by_neuron.items()}, attrs={"family": family})
    for name in weight_names(networks[0]):
        values = np.stack([network.state_dict()[name].cpu().numpy() for network in networks])
        core[name] = ["member", *(f"{name}.axis{n}" for n in range(values.ndim - 1))], values
    predictions = [
        predict(core.isel(member=slice(number * each, (number + 1) * each)), layer, images[fold.rows.held_out], device)
        for number, fold in enumerate(folds)
    ]
    fit = recording.as_fit([np.concatenate(predictions)], family, "softplus").assign(core.data_vars)
    return fit.assign(space=(("neuron", "y", "x"), space / len(networks)), best_epoch=("member", list(epochs)))


def _train(
    layer: Layer, family: str, inputs: tuple[torch.Tensor, torch.Tensor], targets: tuple[Targets, Targets]
) -> tuple[Network, int]:
    """One network, and its best epoch."""
    network = Network(layer, len(targets[0].response), family == "poisson")
    network.mean[:], network.sd[:] = map(torch.from_numpy, targets[0].moments())
    network.to(inputs[0].device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    decay = {"readout.channel": layer.parameters["decay"], "readout.place_logits": PLACE_DECAY}
    return network, descend(
        network,
        lambda name, value: decay.get(name, CORE_DECAY * (value.ndim > 1)),
        network.loss,
        inputs,
        targets,
        int(layer.parameters["epochs"]),
    )


def predict(fit: xr.Dataset, layer: Layer, images: np.ndarray, device: torch.device) -> np.ndarray:
    """(image, neuron). A neuron that was not trained gets its constant."""
    usable = fit.status.values == "ok"
    network = Network(layer, int(usable.sum()), fit.family == "poisson").to(device).eval()
    batches = torch.from_numpy(np.float32(images)).permute(0, 3, 1, 2).split(128)
    prediction = np.tile(np.where(usable, 0, fit.intercept.values), (len(images), 1))
    with full_precision():
        for member in range(members := fit.sizes["member"]):
            weights = {name: torch.tensor(fit[name].values[member]) for name in weight_names(network)}
            network.load_state_dict(network.state_dict() | weights)
            prediction[:, usable] += torch.cat([network(batch.to(device)).cpu() for batch in batches]).numpy() / members
    return prediction
