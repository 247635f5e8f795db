"""What the benchmarks share."""

from pathlib import Path

import numpy as np
import torch

from striate.download import fetch
from striate.features.architectures import PUBLISHED_WEIGHTS, network_layers
from striate.features.extract import run_model
from striate.features.gabor_grid import gabor_layers
from striate.features.source import Source
from striate.features.store import write_activations
from striate.models.extractors import build_extractor
from striate.recordings.simulated import simulate
from striate.stimuli.preprocess import preprocess
from striate.study.dataset import Framing
from striate.study.models import GaborGrid

CPU = torch.device("cpu")
SEED = 11  # not one that any constant was tried on
TRAIN, VALIDATION = slice(4640), slice(4640, 5800)  # of the paper's 7,250 images
_WORKING_DIRECTORY = Path.cwd()


def trained_vgg16():
    wanted = PUBLISHED_WEIGHTS["vgg16"]
    weights = _WORKING_DIRECTORY / wanted.path
    if not weights.exists():
        fetch(wanted, weights)
    return Source(name="vgg16", variant="pretrained", size=40, weights=weights)


def features_of(source, layer, images):
    extractor = build_extractor(source, [layer], images.shape[1:3], CPU)
    with torch.no_grad():
        return np.concatenate([values.flatten(1).numpy().copy() for _, _, values in run_model(extractor, images, CPU)])


def store(source, layers, images):
    targets = [(layer, Path("activations", layer.name), {}) for layer in layers]
    write_activations(build_extractor(source, layers, images.shape[1:3], CPU), images, targets, CPU)


def simulated(n_images=7250, n_neurons=166, size=40):
    """A recording, and its images as models see them."""
    recording = simulate(n_images, n_neurons, SEED)
    return recording, preprocess(recording.images, Framing(crop=80), size, False).images.values


def vgg16_layer(name, size=40):
    return next(layer for layer in network_layers("vgg16", (size, size)) if layer.name == name)


def gabor_pyramid():
    """Its source and its layer."""
    return Source(name="gabor", variant="base", size=40), gabor_layers("base", GaborGrid(), (40, 40))[0]
