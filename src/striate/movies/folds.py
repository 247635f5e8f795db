"""Training and test bins, drawn as whole blocks of the movie. Nothing here sees a response."""

from typing import NamedTuple

import numpy as np

from striate.errors import StriateError
from striate.study.movie import Folds

_FEWEST_BLOCKS = 10


class Fold(NamedTuple):
    """Bin numbers. Each bin's whole history lies inside its own block."""

    fit: np.ndarray
    validation: np.ndarray  # the training bins that choose hyper-parameters
    test: np.ndarray

    @property
    def train(self) -> np.ndarray:
        return np.concatenate([self.fit, self.validation])


def draw_fold(n_bins: int, bin_rate: float, history: int, settings: Folds, number: int) -> Fold:
    """A movie too short for the bins asked for is shared out in the same proportions, in shorter blocks."""
    length = min(round(settings.block_seconds * bin_rate), n_bins // _FEWEST_BLOCKS, settings.train_bins // 4)
    if length < 2 * history:
        raise StriateError(
            f"Blocks of {length} bins are too short for a history of {history}. The movie has {n_bins:,} bins, and "
            f'needs at least {2 * history * _FEWEST_BLOCKS}; or lower "history", or raise "block_seconds".'
        )
    starts = np.random.RandomState([settings.seed, number]).permutation(n_bins // length) * length
    blocks = starts[:, None] + np.arange(history - 1, length)
    wanted = np.ceil(np.array([settings.train_bins, settings.test_bins]) / blocks.shape[1]).astype(int)
    if wanted.sum() > len(blocks):
        training = int(np.clip(round(len(blocks) * wanted[0] / wanted.sum()), 2, len(blocks) - 1))
        wanted = np.array([training, len(blocks) - training])
    train = blocks[: wanted[0]].ravel()[: settings.train_bins]
    cut = min(round(0.8 * len(train) / blocks.shape[1]), wanted[0] - 1) * blocks.shape[1]
    return Fold(train[:cut], train[cut:], blocks[wanted[0] : wanted.sum()].ravel()[: settings.test_bins])


def history_marks(copies: np.ndarray, bins: np.ndarray, history: int) -> np.ndarray:
    """A number for each bin that is equal only where the whole history is. `copies` label the frames."""
    weights = np.random.default_rng(0).integers(2**63, size=history, dtype=np.uint64)
    # Integer sums wrap exactly, so equal histories give equal marks wherever they stand.
    return copies.astype(np.uint64)[bins[:, None] - np.arange(history)] @ weights


def without_seen(fold: Fold, copies: np.ndarray, history: int) -> Fold:
    """Leave out test bins that repeat a training bin's stimulus, as happens when a movie loops."""
    marks = history_marks(copies, np.concatenate([fold.train, fold.test]), history)
    unseen = ~np.isin(marks[len(fold.train) :], marks[: len(fold.train)])
    if unseen.mean() < 0.1:
        raise StriateError(
            f"The movie repeats itself: {1 - unseen.mean():.0%} of the test bins show what a training bin shows. "
            'Give one showing as "movie", and a repeated clip under "repeats".'
        )
    return fold._replace(test=fold.test[unseen])
