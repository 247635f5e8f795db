"""Whole commands, each in a process of its own. A study runs from its files to its report; beside it, `LassoReadout`
is given the same features and only fits them.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from common import features_of, gabor_pyramid, simulated
from timing import row, timed, warm

from striate.study.load import WORKFLOW_ROOT

FIT = "import numpy as np, striate; striate.LassoReadout().fit(np.load('features.npy'), np.load('counts.npy'))"
PINNED = "readout: {kind: lasso, refit: false}"
BLANK_FIGURE = "from matplotlib.figure import Figure; import xarray, zarr; Figure().savefig('blank.pdf')"
PREDICT = "import striate; s = striate.open_study('results/cli'); s.load('gabor').predict(s.recording.images[:100])"


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def striate(*arguments):
    return python("-m", "striate", *arguments)


def measure(quick):
    Path("empty.smk").write_text("rule all:\n    input: []\n")
    idle = "an empty Snakefile", warm(python("-m", "snakemake", "-s", "empty.smk", "-c1"))
    torch = "importing torch", warm(python("-c", "import torch"))
    row("`striate --help`", striate("--help"), "starting Python", python("-c", ""))
    row("`striate layers resnet50`", striate("layers", "resnet50"), *torch)
    row("A dry run of the paper", striate("run", "paper", "--dry-run"), *idle)

    for n_images, n_neurons in ((500, 8), (7250, 166))[: 1 if quick else 2]:
        recording, images = simulated(n_images, n_neurons)
        np.save("images.npy", recording.images), np.save("counts.npy", recording.trials)
        np.save("features.npy", features_of(*gabor_pyramid(), images))
        for name in ("cli", "workflow"):
            dataset = "{stimuli: images.npy, responses: counts.npy, crop: 80, split: {folds: 1}}"
            Path(f"{name}.yaml").write_text(f"study: {name}\ndataset: {dataset}\nmodels: [gabor]\n{PINNED}\n")
        size, bare = f"{n_images:,} x {n_neurons}", ("`LassoReadout`", warm(python("-c", FIT), patience=60))
        snakemake = python("-m", "snakemake", "-s", WORKFLOW_ROOT / "Snakefile", "-call", "--configfile=workflow.yaml")
        row(f"`striate check`, {size}", striate("check", "cli.yaml"), *idle)
        row(f"`snakemake`, a Gabor study of {size}", timed(snakemake), *bare)
        row("`striate run`, the same", timed(striate("run", "cli.yaml")), *bare)
        row("The same again, with nothing to do", snakemake, *idle)

    redraw = striate("run", "cli.yaml", "layers", "--force")
    row("One figure again", redraw, "a blank figure", python("-c", BLANK_FIGURE))
    row("`open_study`, and predicting 100 images", python("-c", PREDICT), *torch)
