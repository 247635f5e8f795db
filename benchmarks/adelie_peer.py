"""adelie's side of solver.py. It runs in adelie's environment, so it imports nothing of striate."""

import json
import multiprocessing
import sys
import time
from itertools import product

import adelie
import numpy as np

folder, cores = sys.argv[1], int(sys.argv[2])
problem = dict(np.load(f"{folder}/problem.npz"))
X = problem["X"].T  # column-major, as adelie prefers


def fit(neuron, tolerance, lead_in, threads):
    start, penalty = problem["start"][neuron], problem["penalty"][neuron]
    # For one penalty, adelie may take a few steps down to it, or the whole path, whichever is faster.
    whole = max(0, round(np.log(penalty / start) / np.log(0.7)))
    steps = whole if lead_in is None else lead_in
    state = adelie.grpnet(
        X,
        adelie.glm.poisson(np.float32(problem["y"][neuron]), weights=np.float32(problem["share"][neuron])),
        lmda_path=np.float32(penalty / 0.7 ** np.arange(steps, -1, -1)),
        tol=tolerance,
        irls_tol=tolerance,
        early_exit=False,
        progress_bar=False,
        n_threads=threads,
    )
    return state.betas[-1].toarray()[0], state.intercepts[-1]


def violation(neuron, coef, intercept):
    slope = problem["share"][neuron] * (np.exp(X @ coef + intercept) - problem["y"][neuron])
    gradient = np.float32(slope) @ X / problem["penalty"][neuron]
    return np.where(coef == 0, np.abs(gradient) - 1, np.abs(gradient + np.sign(coef))).max()


def run(neurons, tolerance, lead_in, threads):
    """Every core is used: by threads within a fit, or by one process a neuron."""
    started = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(cores // threads) as pool:
        fits = pool.starmap(fit, [(neuron, tolerance, lead_in, threads) for neuron in neurons], 1)
    return time.perf_counter() - started, fits


# Give adelie its fastest settings at which a typical neuron of a sample is as accurate as ours must be.
sample = range(0, len(problem["y"]), len(problem["y"]) // 6)[:6]
for tolerance in (1e-5, 1e-6, 1e-7, 1e-8, 1e-9):
    fits = run(sample, tolerance, None, 1)[1]
    if np.median([violation(neuron, *each) for neuron, each in zip(sample, fits, strict=True)]) < 0.02:
        break
lead_ins = [None] if problem["path"] else [0, 4, None]
lead_in, threads = min(product(lead_ins, (1, cores)), key=lambda choice: run(sample, tolerance, *choice)[0])
seconds, fits = run(range(len(problem["y"])), tolerance, lead_in, threads)
settings = json.dumps({"tolerance": tolerance, "lead_in": lead_in, "threads": threads})
coef, intercept = map(np.array, zip(*fits, strict=True))
np.savez(f"{folder}/answer.npz", seconds=seconds, coef=coef, intercept=intercept, settings=settings)
