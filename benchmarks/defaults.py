"""The default settings beside those of the paper's study (40 px, the lasso, no refit), on V1 at three amounts of data.

    python benchmarks/defaults.py FOLDER

FOLDER holds the macaque V1 shapes, as stimuli.npz and responses.npy. Studies and results go into the working folder.
"""

import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from common import SEED

MODELS = ["gabor", {"name": "vgg16", "layers": ["pool2", "conv3_1", "pool3", "conv4_1"]}]
SETTINGS = {"pinned": {"input": {"size": 40}, "readout": {"kind": "lasso", "refit": False}}, "default": {}}


def macaque(count):
    folder, rows = Path(sys.argv[1]), np.random.default_rng(SEED).permutation(9500)[:count]
    np.save(f"images{count}.npy", np.load(folder / "stimuli.npz")["images"][rows, 60:100, 60:100])
    np.save(f"responses{count}.npy", np.load(folder / "responses.npy")[rows])
    return {"stimuli": {"path": f"images{count}.npy", "rows": "images"}, "responses": f"responses{count}.npy"}


def simulated(count):
    return {"name": "simulated", "n_images": count, "n_neurons": 30, "seed": SEED, "crop": 80}


def main():
    for recording, count in product((macaque, simulated), (300, 1500, 7250)):
        shared = {"dataset": recording(count), "models": MODELS, "audit": {"known_depth": 0}}
        for called, settings in SETTINGS.items():
            name, started = f"{recording.__name__}_{count}_{called}", time.perf_counter()
            Path(f"{name}.yaml").write_text(yaml.safe_dump({"study": name} | shared | settings))
            command = [sys.executable, "-m", "striate", "run", f"{name}.yaml", "statistics", "--cores", "2"]
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
            r = pd.read_csv(f"results/{name}/tables/best.csv").set_index("model").r
            print(f"{name}: VGG-16 {r['vgg16']:.3f}, Gabor {r['gabor']:.3f}, {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
