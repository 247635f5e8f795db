"""Times every feature beside a floor or a peer measured in the same run, and prints Markdown tables.

    python benchmarks/suite.py [importers extraction solver scoring movies interfaces] [--quick]

--quick leaves out the largest inputs. solver.py and svm.py have the slow comparisons with other software.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import av
import h5py
import numpy as np
import pandas as pd
import psutil
import torch
from common import CPU, features_of, trained_vgg16
from PIL import Image
from scipy.io import loadmat, savemat
from sklearn.linear_model import PoissonRegressor, RidgeCV

from striate import FactorisedReadout, LassoReadout, RidgeReadout
from striate.compute import product
from striate.features.architectures import ARCHITECTURES, network_layers
from striate.features.extract import build_extractor, run_model
from striate.features.gabor_grid import gabor_layers
from striate.features.networks import convolutional_part
from striate.features.source import Source
from striate.features.store import Activations, write_activations
from striate.movies.fit import fit_glms
from striate.movies.frames import open_movie
from striate.readouts.design import Design
from striate.readouts.fit import StoredLayer
from striate.readouts.lasso import solve_lasso
from striate.readouts.losses import POISSON_ELU, Targets
from striate.recordings.own import load_own
from striate.recordings.simulated import simulate
from striate.recordings.store import describe
from striate.scoring.scores import Scorer
from striate.stimuli.preprocess import preprocess
from striate.study.dataset import DataFile, Dataset, Framing
from striate.study.models import GaborGrid

SEED = 31  # not one that any constant was tried on


def timed(function):
    """Seconds, and the peak memory of this process and its children in GB."""
    me, peak, done = psutil.Process(), [0], threading.Event()

    def watch():
        while True:
            with contextlib.suppress(psutil.Error):
                peak[0] = max(peak[0], sum(each.memory_info().rss for each in (me, *me.children(True))))
            if done.wait(0.1):
                return

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    function()
    seconds = time.perf_counter() - started
    done.set()
    return seconds, peak[0] / 1e9


def row(name, function, against, reference):
    """Whatever is quick is timed twice, so that first-use costs drop out."""
    (seconds, peak), (floor, _) = (min(t, timed(f)) if (t := timed(f))[0] < 2 else t for f in (function, reference))
    print(f"| {name} | {seconds:.3g} | {peak:.1f} | {against} | {seconds / floor:.3g} |", flush=True)


def importers(quick):
    rng = np.random.default_rng(SEED)
    for count in (1000,) if quick else (1000, 10_000):
        images, counts = rng.integers(0, 256, (count, 64, 64), np.uint8), rng.poisson(2, (count, 100))
        Path(folder := f"png{count}").mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(f"{folder}/{number}.png")
        np.save("i.npy", images), np.save("c.npy", counts), savemat("i.mat", {"images": images})
        with h5py.File(f"i{count}.h5", "w") as file:
            file["images"] = images
        wide = pd.DataFrame(counts).add_prefix("n").rename_axis(index="image", columns="neuron")
        long = wide.stack().rename("count").reset_index()
        wide.to_csv("wide.csv"), long.to_csv("long.csv", index=False), long.to_parquet("long.parquet")
        spikes = long.loc[long.index.repeat(long["count"])].assign(time=lambda table: table.image + 0.1)
        spikes[["neuron", "time"]].to_csv("spikes.csv", index=False)
        pd.DataFrame({"image": range(count), "onset": range(count)}).to_csv("onsets.csv", index=False)
        spiking = {"responses": None, "spikes": "spikes.csv", "onsets": "onsets.csv", "window": (0, 0.5)}
        cases = {
            "npy": ({"stimuli": "i.npy"}, np.load),
            "MATLAB": ({"stimuli": "i.mat"}, loadmat),
            "HDF5": ({"stimuli": f"i{count}.h5"}, lambda path: h5py.File(path, locking=False)["images"][:]),
            "PNG": ({"stimuli": folder}, lambda path: [np.asarray(Image.open(each)) for each in Path(path).iterdir()]),
            "wide CSV": ({"responses": "wide.csv"}, pd.read_csv),
            "long CSV": ({"responses": "long.csv"}, pd.read_csv),
            "Parquet": ({"responses": "long.parquet"}, pd.read_parquet),
            "spike times": (spiking, pd.read_csv),
        }
        if count == 1000:
            wide.to_excel("wide.xlsx")
            cases["Excel"] = {"responses": "wide.xlsx"}, pd.read_excel
        for name, (files, bare) in cases.items():
            dataset = Dataset(**{"stimuli": "i.npy", "responses": "c.npy"} | files)
            path = next(filter(None, files.values()))
            row(
                f"{name}, {count:,} images",
                lambda: describe(load_own(dataset), None),
                "a bare read",
                lambda: bare(path),
            )


def seen(count, neurons=166, size=40):
    recording = simulate(count, neurons, SEED)
    return recording, preprocess(recording.images, Framing(crop=80), size, False).images.values


def stored(source, layers, images):
    targets = [(layer, Path("activations", layer.name), {}) for layer in layers]
    write_activations(build_extractor(source, layers, images.shape[1:3], CPU), images, targets, CPU)


def extraction(quick):
    recording, images = seen(1500 if quick else 7250)
    crops = torch.from_numpy(recording.images[:, None, 30:110, 30:110])
    resize = lambda: torch.nn.functional.interpolate(crops, 40, mode="bicubic", antialias=True)
    row(
        f"preprocess {len(images):,}",
        lambda: preprocess(recording.images, Framing(crop=80), 40, False),
        "torch's resize",
        resize,
    )

    network = convolutional_part(ARCHITECTURES["vgg16"], None).to(memory_format=torch.channels_last)

    def forward():
        with torch.no_grad():
            for batch in torch.from_numpy(images).permute(0, 3, 1, 2).split(40):
                network(batch.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))

    layers = network_layers("vgg16", (40, 40))
    row("VGG-16 to zarr, all layers", lambda: stored(VGG16, layers, images), "its forward pass", forward)
    path, split = Path("activations/conv1_2"), np.resize(["train"] * 3 + ["validation", "test"], len(images))
    read = lambda: [each.read_bytes() for each in path.glob("deviation/*")]
    row(
        "read and standardise 102,400 features",
        lambda: StoredLayer(Activations(path), split, CPU),
        "reading the bytes",
        read,
    )
    base = Source(name="gabor", variant="base", size=40)
    grid = gabor_layers("tuned_surround", GaborGrid(c=[0.1, 0.5], alpha=[0.5, 1]), (40, 40))
    pyramid = build_extractor(base, gabor_layers("base", GaborGrid(), (40, 40)), (40, 40), CPU)
    surround = base.model_copy(update={"variant": "tuned_surround"})
    row(
        "4 Gabor surrounds to zarr",
        lambda: stored(surround, grid, images),
        "the base pyramid",
        lambda: sum(1 for _ in run_model(pyramid, images, CPU)),
    )


def solver(quick):
    recording, images = seen(7250)
    rows, layers = np.arange(7250), {layer.name: layer for layer in network_layers("vgg16", (40, 40))}

    def solve(name, design, trials, penalties=(0.03, "auto")):
        train, judge = Targets.from_trials(trials[:, :4640]), Targets.from_trials(trials[:, 4640:5800])
        slopes, features = torch.randn(trials.shape[2], 4640), torch.from_numpy(design.train)
        for penalty in penalties:
            what = f"{name}, {design.n_columns:,} features, {len(slopes):,} neurons, {penalty}"
            row(
                what,
                lambda: solve_lasso(design, train, POISSON_ELU, penalty, judge),
                "a gradient product",
                lambda: product(features, slopes),
            )

    untrained = Source(name="vgg16", variant="random", size=40, seed=0)
    gabor = Source(name="gabor", variant="base", size=40), gabor_layers("base", GaborGrid(), (40, 40))[0]
    cases = {"pool5": (VGG16, layers["pool5"]), "untrained pool2": (untrained, layers["pool2"]), "Gabor": gabor}
    for name, (source, layer) in (cases | {"conv3_1": (VGG16, layers["conv3_1"])}).items():
        features = features_of(source, layer, images)
        solve(name, design := Design.from_array(features, rows[:4640], rows[4640:]), recording.trials)
    solve("conv3_1", design, recording.trials[..., :4])
    if not quick:
        solve("conv3_1", design, simulate(7250, 1660, SEED).trials, [0.03])
        stored(VGG16, network_layers("vgg16", (80, 80))[1:2], seen(7250, 1, 80)[1])
        wide = Activations(Path("activations/conv1_2"))
        solve(
            "conv1_2 at 80 px",
            Design.from_blocks(wide.column_blocks(), 409_600, rows[:4640], rows[4640:]),
            recording.trials,
            [0.03],
        )

    X, Y = features[:2000], np.nan_to_num(recording.trials[0, :2000, :40])
    row(
        "RidgeReadout, 2,000 x 25,600",
        lambda: RidgeReadout().fit(X, Y),
        "RidgeCV",
        lambda: RidgeCV(np.logspace(1, 7, 13), alpha_per_target=True).fit(X, Y),
    )
    row(
        "FactorisedReadout, likewise",
        lambda: FactorisedReadout((10, 10, 256)).fit(X, Y),
        "LassoReadout",
        lambda: LassoReadout().fit(X, Y),
    )


def scoring(quick):
    for neurons in (166,) if quick else (166, 1660):
        simulated = simulate(7250, neurons, SEED)
        recording = describe(simulated, None)
        fit = as_fit(recording, simulated.true_rate[split_rows(recording.split.values)[2]], "poisson", "elu")
        fit = fit.assign(dict.fromkeys(("penalty", "n_weights", "status"), ("neuron", np.zeros(neurons))))
        scorer, values = Scorer(recording), simulated.true_rate[:1450]
        row(
            f"score and resample a fit of {neurons:,} neurons",
            lambda: scorer.scores(fit),
            "its four weighted sums",
            lambda: [scorer.images.total(values) for _ in range(4)],
        )


def movies(quick):
    rng, count = np.random.default_rng(SEED), 1500 if quick else 9000
    picture = np.asarray(Image.fromarray(rng.integers(0, 256, (60, 140), np.uint8)).resize((1112, 384)))
    with av.open("m.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=150, width=512, height=384)
        for number in range(count):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture[:, number % 600 :][:, :512].copy(), "gray")))
        video.mux(stream.encode())
    reduce = lambda: open_movie(DataFile(path="m.mp4"), None).reduced(32, 50)
    row(
        f"{count:,} frames of 512 x 384",
        reduce,
        "decoding them",
        lambda: sum(1 for _ in av.open("m.mp4").decode(video=0)),
    )
    X = rng.normal(size=(21_000, 200))
    counts = rng.poisson(0.1 * np.exp(0.1 * X[:13_000, :30] @ rng.normal(size=(30, 50))))
    peer = lambda: [PoissonRegressor(alpha=0.01).fit(X[:13_000], cell) for cell in counts.T]
    row(
        "50 GLMs, each with its path",
        lambda: fit_glms(X[:13_000], counts, 10_400, X[13_000:]),
        "PoissonRegressor at one penalty",
        peer,
    )


def interfaces(quick):
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    def striate(*arguments):
        return python("-m", "striate", *arguments)

    Path("empty.smk").write_text("rule all:\n    input: []\n")
    idle = "an empty Snakefile", python("-m", "snakemake", "-s", "empty.smk", "-c1")
    row("striate --help", striate("--help"), "starting Python", python("-c", ""))
    row("dry run of the paper", striate("run", "paper", "--dry-run"), *idle)
    Path("tiny.yaml").write_text(
        "study: tiny\ndataset: {name: simulated, n_images: 500, n_neurons: 8}\nmodels: [pixels]"
    )
    row("striate check", striate("check", "tiny.yaml"), *idle)
    row("a tiny study, to its report", striate("run", "tiny.yaml"), *idle)
    row("the same again, with nothing to do", striate("run", "tiny.yaml"), *idle)
    plot = "from matplotlib.figure import Figure; import xarray, zarr; Figure().savefig('f.pdf')"
    row("one figure again", striate("run", "tiny.yaml", "layers", "--force"), "a blank figure", python("-c", plot))
    predict = "import striate; s = striate.open_study('results/tiny'); s.load('pixels').predict(s.recording.images)"
    row("open a study and predict", python("-c", predict), "importing torch", python("-c", "import torch"))


if __name__ == "__main__":
    groups = {each.__name__: each for each in (interfaces, importers, extraction, solver, scoring, movies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups))
    parser.add_argument("--quick", action="store_true")
    arguments, VGG16 = parser.parse_args(), trained_vgg16()
    VGG16 = VGG16.model_copy(update={"weights": VGG16.weights.resolve()})
    for group in arguments.groups:
        print(f"\n| {group} | seconds | peak GB | against | ratio |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
            groups[group](arguments.quick)
