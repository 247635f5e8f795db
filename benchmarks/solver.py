"""The exact solver beside adelie, the authors' Adam recipe and one gradient product, at the paper's size.

    python benchmarks/solver.py --adelie /path/to/python [--adam]

Features are trained VGG-16's, for the simulated recording. adelie needs NumPy 1, so it runs in an
environment of its own (`pip install adelie`) while this process waits.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import TRAIN, VALIDATION, features_of, simulated, trained_vgg16, vgg16_layer
from timing import best_of

from striate.compute import product
from striate.readouts.adam import solve_adam
from striate.readouts.design import Design
from striate.readouts.lasso import solve_lasso
from striate.readouts.losses import POISSON_ELU, POISSON_EXP, Targets
from striate.scoring.metrics import Responses

PENALTY = 0.03


def violations(design, train, coef, intercept, penalty):
    """Each neuron's worst breach of the optimality conditions (exp link), over its penalty, in float64."""
    features = design.train.astype(np.float64)
    gradient = (train.share * (np.exp(coef @ features + intercept[:, None]) - train.response)) @ features.T
    gradient /= np.reshape(penalty, (-1, 1))
    return np.where(coef == 0, np.abs(gradient) - 1, np.abs(gradient + np.sign(coef))).max(1)


def against_adelie(python, design, train, judge, test, n_validation):
    held_out = design.standardised(slice(n_validation, None))
    for penalty in (PENALTY, "auto"):
        seconds, ours = best_of(3, solve_lasso, design, train, POISSON_EXP, penalty, judge)
        coef = ours.coef[:, design.columns].toarray() * design.scale
        intercept = ours.intercept + ours.coef[:, design.columns] @ design.mean
        rows = [("striate", seconds, coef, intercept)]
        with tempfile.TemporaryDirectory() as folder:
            start = 0.2 * train.moments()[1]
            problem = {"X": design.train, "y": train.response, "share": train.share, "penalty": ours.penalty}
            np.savez(f"{folder}/problem.npz", **problem, start=start, path=penalty == "auto")
            peer = Path(__file__).with_name("adelie_peer.py")
            subprocess.run([python, peer, folder, str(torch.get_num_threads())], check=True)
            with np.load(f"{folder}/answer.npz") as answer:
                print("adelie's settings:", json.loads(str(answer["settings"])))
                rows.append(("adelie", float(answer["seconds"]), answer["coef"], answer["intercept"]))
        for name, time_taken, coef, intercept in rows:
            r = np.nan_to_num(test.r(np.exp(coef @ held_out + intercept[:, None]).T)).mean()
            worst = violations(design, train, coef, intercept, ours.penalty)
            print(
                f"exp link, penalty {penalty}, {name}: {time_taken:.2f} s ({time_taken / seconds:.1f}x), r {r:.4f}, "
                f"violation median {np.median(worst):.3f}, worst {worst.max():.3f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layer", default="conv3_1")
    parser.add_argument("--adelie", help="a Python interpreter that has adelie")
    parser.add_argument("--adam", action="store_true")
    arguments = parser.parse_args()

    recording, images = simulated()
    features, trials = features_of(trained_vgg16(), vgg16_layer(arguments.layer), images), recording.trials
    rows = np.arange(len(features))
    train, judge = Targets.from_trials(trials[:, TRAIN]), Targets.from_trials(trials[:, VALIDATION])
    test = Responses(trials[:, 5800:])
    seconds, design = best_of(3, Design.from_array, features, rows[:4640], rows[4640:])
    print(f"{arguments.layer}: {design.train.shape[::-1]}, standardised in {seconds:.2f} s")
    slopes = torch.randn(trials.shape[2], 4640)
    floor, _ = best_of(5, product, torch.from_numpy(design.padded), slopes)
    matmul, _ = best_of(5, torch.matmul, torch.from_numpy(design.train), slopes.T)
    print(f"one gradient product: {floor:.3f} s ({matmul:.3f} s by torch.matmul)")

    results = {}
    for penalty in (PENALTY, "auto"):
        seconds, solution = best_of(
            2 if penalty == "auto" else 5, solve_lasso, design, train, POISSON_ELU, penalty, judge
        )
        results[penalty] = seconds, np.nan_to_num(test.r(solution.prediction[1160:]))
        print(
            f"elu link, penalty {penalty}: {seconds:.2f} s ({seconds / floor:.1f} products), "
            f"r {results[penalty][1].mean():.4f}"
        )

    if arguments.adelie:
        against_adelie(arguments.adelie, design, train, judge, test, 1160)
    if arguments.adam:
        started = time.perf_counter()
        solution = solve_adam(design, trials[:, TRAIN], judge, POISSON_ELU, PENALTY, torch.device("cpu"))
        adam, adam_r = time.perf_counter() - started, test.r(solution.prediction[1160:])
        print(f"Adam: {adam:.0f} s, r {adam_r.mean():.4f}, status {set(solution.status.tolist())}")
        for penalty, (seconds, r) in results.items():
            print(
                f"penalty {penalty}: {adam / seconds:.0f}x faster; over neurons, r correlates at "
                f"{np.corrcoef(r, adam_r)[0, 1]:.4f} and differs by a median of {np.median(np.abs(r - adam_r)):.4f}"
            )


if __name__ == "__main__":
    main()
