"""The SVM search beside scikit-learn's SVC, at the paper's size: 13,000 bins of 200 components.

    python benchmarks/svm.py [cells]

SVC is timed on the whole grid and the refit for two of the cells, on every core, and scaled to all of them.
"""

import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from striate.movies import svm
from striate.movies.features import Whitening, frame_features, with_history
from striate.movies.folds import draw_fold
from striate.movies.simulated import simulate_movie
from striate.study.movie import Folds

SAMPLE = (0, 2)  # a simple cell and an on-off cell


def main(n_cells=20):
    clip = simulate_movie(600, int(n_cells), seed=7).clips["main"]
    fold, counts = draw_fold(30_000, 50, 10, Folds(), 0), clip.counts[0]
    pixels = frame_features(clip.frames()[:, 7:17, 11:21], "rbf_svm")
    whiten = Whitening.learn(with_history(pixels, fold.train, 10), 200)
    train, test = (whiten(with_history(pixels, bins, 10)) for bins in (fold.train, fold.test))
    spiked, n_fit = counts[fold.train] > 0, len(fold.fit)

    started = time.perf_counter()
    ours = svm.fit_svms(train, counts[fold.train], n_fit, test)
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"striate: {train.shape}, {counts.shape[1]} cells in {seconds:.0f} s and {peak:.1f} GB", flush=True)

    def area(cell, cost, gamma, rows, new, truth):
        machine = SVC(C=cost, gamma=gamma / train.shape[1], **svm.SVC_OPTIONS).fit(train[rows], spiked[rows, cell])
        return roc_auc_score(truth[:, cell], machine.decision_function(new))

    grid = list(product(svm.COSTS, svm.GAMMAS))
    started = time.perf_counter()
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        search = pool.map(
            lambda task: area(task[0], *task[1], slice(n_fit), train[n_fit:], spiked[n_fit:]), product(SAMPLE, grid)
        )
        best = np.reshape(list(search), (len(SAMPLE), -1)).argmax(1)
        theirs = list(
            pool.map(lambda cell, at: area(cell, *grid[at], slice(None), test, counts[fold.test] > 0), SAMPLE, best)
        )
    scaled = (time.perf_counter() - started) * counts.shape[1] / len(SAMPLE)
    print(f"SVC: {scaled:.0f} s when scaled to all cells ({scaled / seconds:.1f}x)")
    for cell, expected in zip(SAMPLE, theirs, strict=True):
        found = roc_auc_score(counts[fold.test, cell] > 0, ours["prediction"][:, cell])
        print(f"cell {cell}: AUC {found:.4f} against {expected:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
