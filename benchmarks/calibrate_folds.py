"""How cross-validated intervals and tests behave on simulated recordings whose truth is known.

    python benchmarks/calibrate_folds.py [RUNS] [--refit]

Each run draws new images, fits three layers by ridge with tuned penalties, and scores them as a study does, with the
layer chosen inside each fold. It has four groups of neurons: two are drawn anew from one population, one is the same
in every run, and one ignores the images. All share part of their noise. The truth is what the same procedure scores,
on average, on thousands of new images.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from striate.features.source import Layer, Source
from striate.inference.group_tests import compare_groups
from striate.inference.groups import group_curves
from striate.inference.measure import measure
from striate.models.runs import Run
from striate.readouts.fit import SplitRecording, StoredLayer
from striate.recordings.recording import Recording
from striate.recordings.store import describe
from striate.scoring.bootstrap import ALPHA
from striate.scoring.populations import FIXED
from striate.scoring.scores import Scorer
from striate.study.dataset import Dataset, Split
from striate.study.models import Readout
from striate.study.schema import Statistics

FEATURES, NEURONS, REPEATS, SHARED_NOISE = 8, 12, 2, 0.2
GROUPS = np.repeat(["a", "b", "fixed", "null"], NEURONS)
LAYER_NOISE = {"first": 0.8, "second": 0.4, "third": 0.6}  # each layer is the true features, and this much else
RUN = Run(
    model="model",
    source=Source(name="pixels", variant="pretrained", size=0),
    layers=[Layer(name=name, shape=(FEATURES,)) for name in LAYER_NOISE],
    readout=Readout(kind="ridge"),
)
NEW_IMAGES = 2000


@dataclass
class InMemory:
    values: np.ndarray
    unit = 1.0

    def __post_init__(self):
        self.shape, self.offset = self.values.shape[1:], np.zeros(self.values.shape[1])

    def column_blocks(self, rows):
        yield self.values


def tuning(rng, neurons):
    """The neurons are alike in part, and differ in how strongly they are driven."""
    weights = rng.normal(0.5, 1, (FEATURES, neurons))
    return weights / np.linalg.norm(weights, axis=0) * np.exp(rng.normal(0, 0.3, neurons))


def simulate(rng, images):
    features = rng.normal(size=(images, FEATURES))
    fixed = tuning(np.random.default_rng(0), NEURONS)
    signal = features @ np.c_[tuning(rng, 2 * NEURONS), fixed, np.zeros_like(fixed)]
    own, shared = rng.normal(size=(REPEATS, *signal.shape)), rng.normal(size=(REPEATS, images, 1))
    layers = {name: np.float32(features + size * rng.normal(size=features.shape)) for name, size in LAYER_NOISE.items()}
    return layers, signal + 1.5 * (np.sqrt(1 - SHARED_NOISE) * own + np.sqrt(SHARED_NOISE) * shared)


def blank_recording(images, settings=None, **labels):
    rng = np.random.default_rng(0)
    pictures, trials = rng.random((images, 8, 8)), np.zeros((REPEATS, images, len(GROUPS)))
    recording = Recording(pictures, trials, "", labels, {"kind": GROUPS}, notes={"groups": ["kind"]})
    return describe(recording, Dataset.model_construct(split=settings))


def study(blank, layers, trials, refit, resamples=300):
    """Each neuron's scores, and each group's curve."""
    recording = blank.assign(trials=blank.trials.copy(data=trials))
    split, device, readout = SplitRecording(recording), torch.device("cpu"), Readout(kind="ridge", refit=refit)
    fits = {name: StoredLayer(InMemory(values), device).fit(split, readout) for name, values in layers.items()}
    table, resampled = measure(lambda _, name: fits[name], Scorer(recording, Statistics(resamples=resamples)), [RUN])
    return table, {curve.group: curve for curve in group_curves(resampled)["kind"]}


def truth(images, runs, refit):
    """The population's r, the fixed neurons' mean r, and each of theirs under the second layer."""
    split = np.repeat(["train", "validation", "test"], [round(0.64 * images), round(0.16 * images), NEW_IMAGES])
    blank, rows = blank_recording(len(split), split=split), []
    for seed in range(runs):
        table, curves = study(
            blank, *simulate(np.random.default_rng([images, seed, 1]), len(split)), refit, resamples=100
        )
        each = table.r[table.layer == "second"].to_numpy()[GROUPS == "fixed"]
        rows.append([np.mean([curves[name].chosen().value for name in "ab"]), curves["fixed"].chosen().value, *each])
    return np.mean(rows, 0)


def covers(estimate, value):
    low, high = estimate.interval()
    return low < value < high


def one_run(rng, folded, once, true, refit):
    layers, trials = simulate(rng, folded.sizes["stimulus"])
    table, curves = study(folded, layers, trials, refit)
    neurons = table[table.layer == "second"]
    fixed, null = (neurons[name == GROUPS] for name in ("fixed", "null"))
    tests = compare_groups({name: curves[name] for name in "ab"}, 0.01).set_index("measure").p_holm < ALPHA
    row = {
        "covers: population": covers(curves["a"].chosen(), true[0]),
        "covers: fixed neurons": covers(curves["fixed"].chosen(FIXED), true[1]),
        "covers: one neuron": np.mean((fixed.r_low < true[2:]) & (true[2:] < fixed.r_high)),
        "null r": curves["null"].chosen().value,
        "rejects: chance": curves["null"].chosen(FIXED).p_above(0) < ALPHA,
        "rejects: chance, one neuron": np.mean(null.p_chance < ALPHA),
        "rejects: groups' r": tests["r"],
        "rejects: groups' depth": tests["depth"],
        "finds the signal": curves["a"].chosen(FIXED).p_above(0) < ALPHA,
        "width: folds": np.ptp(curves["fixed"].chosen(FIXED).interval()),
    }
    return row | {"width: one split": np.ptp(study(once, layers, trials, refit)[1]["fixed"].chosen(FIXED).interval())}


def calibrate(images, runs=1000, refit=False):
    folded, once = (blank_recording(images, Split(folds=folds)) for folds in (5, 1))
    true = truth(images, max(runs // 5, 40), refit)
    means = pd.DataFrame(
        [one_run(np.random.default_rng([images, seed]), folded, once, true, refit) for seed in range(runs)]
    )
    means = means.astype(float).mean()
    return pd.Series({"true r": true[0], **means, "narrower by": 1 - means["width: folds"] / means["width: one split"]})


if __name__ == "__main__":
    torch.set_num_threads(1)
    runs = int(sys.argv[1]) if sys.argv[1:] and sys.argv[1].isdigit() else 1000
    refit = "--refit" in sys.argv
    print(pd.DataFrame({images: calibrate(images, runs, refit) for images in (50, 200, 1000)}).round(3).to_string())
