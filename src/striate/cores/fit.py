"""Training a rung on a recording, storing it, and predicting with it."""

import numpy as np
import torch
import xarray as xr

from striate.compute import full_precision, seeded_training
from striate.cores.network import Rung
from striate.features.source import Layer
from striate.readouts.descent import descend
from striate.readouts.fit import as_fit, split_rows
from striate.readouts.losses import GAUSSIAN, Targets
from striate.readouts.solution import NeuronFit
from striate.recordings.trials import choose_family
from striate.study.models import Readout

DECAY = {"readout.channel": 2.5, "readout.place_logits": 0.1}
CORE_DECAY = 0.2


def fit_core(
    images: np.ndarray, layer: Layer, seed: int, device: torch.device, recording: xr.Dataset, readout: Readout
) -> xr.Dataset:
    """`images` is (image, y, x, 1). Neurons with nothing to learn from are left out of the training."""
    trials, (train, validation, held_out) = recording.trials.values, split_rows(recording.split.values)
    family = choose_family(readout.family, trials)
    learn, judge = (Targets.from_trials(trials[:, rows]) for rows in (train, validation))
    constants = [NeuronFit.constant(*neuron, GAUSSIAN) for neuron in zip(learn.response, learn.share, strict=True)]
    status = np.array([fit.status for fit in constants])
    usable = np.flatnonzero(status == "ok")
    learn, judge = learn.of(usable), judge.of(usable)

    pixels = torch.from_numpy(images).permute(0, 3, 1, 2).to(device)
    with seeded_training(seed):
        rung = Rung(layer, len(usable), family == "poisson")
        rung.mean[:], rung.sd[:] = map(torch.from_numpy, learn.moments())
        rung.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        epoch = descend(
            rung,
            lambda name, value: DECAY.get(name, CORE_DECAY * (value.ndim > 1)),
            rung.loss,
            (pixels[train], pixels[validation]),
            (learn, judge),
            int(layer.parameters["epochs"]),
        )

    space = np.zeros((len(status), *layer.shape[:2]), np.float32)
    space[usable] = rung.readout.weights().norm(dim=2).view(-1, *layer.shape[:2]).cpu().numpy()
    state = {
        name: value.contiguous().cpu().numpy() for name, value in rung.state_dict().items() if value.is_floating_point()
    }
    fit = as_fit(
        recording,
        np.zeros((len(held_out), len(status))),
        family,
        "softplus",
        n_weights=(status == "ok") * (layer.shape[0] * layer.shape[1] + layer.shape[2]),
        intercept=[each.intercept for each in constants],
        penalty=np.full(len(status), np.nan),
        status=status,
    ).assign(space=(("neuron", "y", "x"), space))
    fit = fit.assign({name: ([f"{name}.axis{n}" for n in range(value.ndim)], value) for name, value in state.items()})
    fit.prediction[:] = predict(fit, layer, images[held_out], device)
    return fit.assign_attrs(best_epoch=epoch)


def predict(fit: xr.Dataset, layer: Layer, images: np.ndarray, device: torch.device) -> np.ndarray:
    """(image, neuron). A neuron that was not trained gets its constant."""
    usable = fit.status.values == "ok"
    rung = Rung(layer, int(usable.sum()), fit.family == "poisson")
    state = rung.state_dict()
    rung.load_state_dict(
        state | {name: torch.tensor(fit[name].values) for name, value in state.items() if value.is_floating_point()}
    )
    rung.to(device).eval()
    prediction = np.tile(fit.intercept.values, (len(images), 1))
    with full_precision():
        batches = torch.from_numpy(np.float32(images)).permute(0, 3, 1, 2).split(128)
        prediction[:, usable] = torch.cat([rung(batch.to(device)).cpu() for batch in batches]).numpy()
    return prediction
