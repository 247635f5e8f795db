"""What the benchmarks share."""

import time

import numpy as np
import torch

from striate.features.architectures import PUBLISHED_WEIGHTS, network_layers
from striate.features.extract import build_extractor, run_model
from striate.features.source import Source
from striate.pipeline.jobs import Context
from striate.pipeline.jobs.download import fetch
from striate.pipeline.runs import DOWNLOADS
from striate.recordings.simulated import simulate
from striate.stimuli.preprocess import preprocess
from striate.study.dataset import Framing

CPU = torch.device("cpu")


def best_of(repeats, function, *arguments):
    """The shortest time, and the result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def trained_vgg16():
    wanted = PUBLISHED_WEIGHTS["vgg16"]
    if not (DOWNLOADS / wanted.file).exists():
        fetch(Context({"download": wanted.model_dump()}))
    return Source(name="vgg16", variant="pretrained", size=40, weights=DOWNLOADS / wanted.file)


def features_of(source, layer, images):
    extractor = build_extractor(source, [layer], images.shape[1:3], CPU)
    with torch.no_grad():
        return np.concatenate([values.flatten(1).numpy().copy() for _, _, values in run_model(extractor, images, CPU)])


def paper_sized_layer(name):
    # Not the seed that the solver's constants were tried on.
    recording = simulate(7250, 166, seed=11)
    images = preprocess(recording.images, Framing(crop=80), 40, False).images.values
    (layer,) = [layer for layer in network_layers("vgg16", (40, 40)) if layer.name == name]
    return features_of(trained_vgg16(), layer, images), recording.trials
