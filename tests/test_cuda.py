"""The same studies on a GPU. These run wherever there is one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import snakemake, table, write_study
from test_training import make_folder, train_tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

SIMULATED = {"name": "simulated", "n_images": 2000, "n_neurons": 24, "crop": 80}
NETWORK = {"name": "vgg16", "weights": "random", "layers": ["pool1", "conv3_1"]}


def on_both(**settings):
    for device in ("cpu", "cuda"):
        write_study(study=device, device=device, dataset=SIMULATED, **settings)
        snakemake("statistics")
    return [(table("scores", device).r.fillna(0), table("layers", device).r) for device in ("cpu", "cuda")]


@pytest.mark.parametrize("readout", [{"penalty": 0.03}, {"kind": "ridge", "penalty": 10}])
def test_extraction_and_the_exact_solvers_agree_neuron_by_neuron(readout, workdir):
    (cpu, _), (cuda, _) = on_both(models=["gabor", NETWORK], readout=readout)
    np.testing.assert_allclose(cuda, cpu, atol=0.001)


@pytest.mark.parametrize(
    "model",
    [
        NETWORK,
        NETWORK | {"readout": "factorised"},
        {"name": "ladder", "stages": [2], "core": {"epochs": 5, "members": 2}},
    ],
)
def test_tuned_and_trained_models_agree_in_the_mean(model, workdir):
    (_, cpu), (_, cuda) = on_both(models=[model])
    np.testing.assert_allclose(cuda, cpu, atol=0.001)


def test_imagenet_training_learns_in_mixed_precision(workdir):
    make_folder(Path("folder"))
    history, _ = train_tiny("gpu.pt", device=torch.device("cuda"))
    assert history[-1]["loss"] < history[0]["loss"] / 2
