"""The solver on 4,640 training images, as features x neurons, and then the estimators, which also standardise. The
floor is one gradient product for all neurons, as striate computes it.
"""

from pathlib import Path

import numpy as np
import torch
from common import (
    SEED,
    TRAIN,
    VALIDATION,
    features_of,
    gabor_pyramid,
    simulated,
    store,
    trained_vgg16,
    vgg16_layer,
)
from sklearn.linear_model import RidgeCV
from timing import row, warm

from striate import FactorisedReadout, LassoReadout, RidgeReadout
from striate.compute import product
from striate.features.source import Source
from striate.features.store import Activations
from striate.readouts.design import Design
from striate.readouts.lasso import solve_lasso
from striate.readouts.losses import POISSON_ELU, Targets
from striate.recordings.simulated import simulate

SPLIT = np.split(np.arange(7250), [TRAIN.stop])


def one_product(design, n_neurons):
    slopes = torch.randn(n_neurons, design.padded.shape[1])
    return "a product", warm(lambda: product(torch.from_numpy(design.padded), slopes))


def solve(name, design, trials, penalties=(0.03, "auto")):
    train, validation = (Targets.from_trials(trials[:, rows]) for rows in (TRAIN, VALIDATION))
    floor = one_product(design, trials.shape[2])
    for penalty in penalties:
        what = f"{name}, {design.n_columns:,} x {trials.shape[2]:,}, penalty {penalty}"
        row(what, lambda: solve_lasso(design, train, POISSON_ELU, penalty, validation), *floor)


def measure(quick):
    (recording, images), vgg16 = simulated(), trained_vgg16()
    cases = {
        "VGG-16 pool5": (vgg16, vgg16_layer("pool5")),
        "Untrained pool2": (Source(name="vgg16", variant="random", size=40, seed=0), vgg16_layer("pool2")),
        "Gabor pyramid": gabor_pyramid(),
        "VGG-16 conv3_1": (vgg16, vgg16_layer("conv3_1")),
    }
    for name, (source, layer) in cases.items():
        features = features_of(source, layer, images)
        solve(name, design := Design.from_array(features, *SPLIT), recording.trials)
    solve(name, design, recording.trials[..., :4])
    if not quick:
        solve(name, design, simulate(7250, 1660, SEED).trials)
        store(vgg16, [vgg16_layer("conv1_2", 80)], simulated(n_neurons=1, size=80)[1])
        wide = Design.from_blocks(Activations(Path("activations/conv1_2")).column_blocks(), 409_600, *SPLIT)
        solve("VGG-16 conv1_2 at 80 px", wide, recording.trials)
        del wide

    fit = lambda: LassoReadout(0.03).fit(features[TRAIN], recording.trials[:, TRAIN])
    row("`LassoReadout(0.03)`, 25,600 x 166", fit, *one_product(design, 166))
    X, Y = features[:2000], np.nan_to_num(recording.trials[0, :2000, :40])
    peer = lambda: RidgeCV(np.logspace(1, 7, 13), alpha_per_target=True).fit(X, Y)
    row("`RidgeReadout`, 25,600 x 40, 2,000 images", lambda: RidgeReadout().fit(X, Y), "scikit-learn's `RidgeCV`", peer)
    factorised = lambda: FactorisedReadout((10, 10, 256)).fit(X, Y)
    row("`FactorisedReadout`, the same", factorised, "`LassoReadout`", lambda: LassoReadout().fit(X, Y))
