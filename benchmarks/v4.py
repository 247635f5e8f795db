"""Macaque V4 under the protocol of Cowley et al. 2023: fit on a session's first 600 images, and test on the rest.

    python benchmarks/v4.py DATA alone 190923
    python benchmarks/v4.py DATA together 190923 201025

DATA holds their images_ID.zip and responses_ID.npy. Studies and results go into the working folder.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

TO_LEARN_FROM = ["190925", "190927", "190928", "190929", "210224", "210322", "210325", "210621"]
FITTED = 600
MODELS = {
    "alone": ["resnet50.a1_in1k"],
    "together": [
        {"name": "resnet50.a1_in1k", "layers": ["layer2.3", "layer3.0"], "sizes": [80, 112], "adapt": True},
    ],
}


def session(data, name, is_tested):
    responses = data / f"responses_{name}.npy"
    numbers = np.arange(np.load(responses).shape[1])
    split = np.where(is_tested & (numbers >= FITTED), "test", "train")
    pd.DataFrame({"image": [f"image{n + 1:04}.jpg" for n in numbers], "split": split}).to_csv(
        f"{name}.csv", index=False
    )
    return {
        "name": name,
        "stimuli": str(data / f"images_{name}.zip"),
        "responses": {"path": str(responses), "axes": ["neuron", "image"], "order": "natural"},
        "stimulus_info": f"{name}.csv",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("how", choices=MODELS)
    parser.add_argument("tested", nargs="+")
    data, how, tested = vars(parser.parse_args()).values()
    others = [name for name in TO_LEARN_FROM if name not in tested and how == "together"]
    name = "_".join([how, *tested])
    sessions = [session(data.absolute(), each, each in tested) for each in (*tested, *others)]
    # A test image that another session also showed is then held out there too.
    study = {"study": name, "dataset": {"sessions": sessions, "copies": "together"}, "models": MODELS[how]}
    audit = {"audit": {"known_depth": 0}} if how == "together" else {}
    Path(f"{name}.yaml").write_text(yaml.safe_dump(study | audit, sort_keys=False))

    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "striate", "run", f"{name}.yaml", "--cores", "2"], check=True)
    print(f"{time.perf_counter() - started:.0f} s")

    def table(called):
        return pd.read_csv(f"results/{name}/tables/{called}.csv", dtype={"session": str})

    neurons = table("neurons").query("session in @tested")
    print("Test images:", neurons.groupby("session").n_test.min().to_dict())
    neurons = neurons[["neuron", "session"]]
    best = table("best")[["variant", "size", "layer", "r_validation"]].rename(columns={"r_validation": "chosen_by"})
    scores = table("scores").merge(best).merge(neurons).fillna({"r": 0})
    print(scores.pivot_table("r", ["chosen_by", "variant", "size", "layer"], "session")[::-1].round(4))
    print("Combined:", table("combined_neurons").merge(neurons).groupby("session").r.mean().round(4).to_dict())


if __name__ == "__main__":
    main()
