"""Training, validation and test images, once or in folds. Nothing here sees a response's value."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from striate.errors import StriateError, plural
from striate.recordings.recording import Recording
from striate.study.dataset import Split

SPLITS = ("train", "validation", "test")
FEWEST_IMAGES = 4  # in each split: Fisher's z needs more than three
_FEW_COPIES = 0.03  # of the images
_GROUP_WORTH = 5  # images, however many a family has
_VALIDATION_SHARE = 0.2  # of the images outside a fold, as in one split
_ALIKE = 'If images that look alike are different stimuli, add "copies: distinct" to the dataset.'


class Chosen(NamedTuple):
    labels: dict[str, np.ndarray]  # each image's split; with folds, also the one that tests and that validates on it
    origin: str


def related_groups(*labelings: np.ndarray) -> np.ndarray:
    """Number the groups of images that are linked by any label, in order of first appearance."""
    count = len(labelings[0])
    firsts = []
    for labels in labelings:
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    rows = np.tile(np.arange(count), len(labelings))
    links = sparse.coo_array((np.ones(len(rows)), (rows, np.concatenate(firsts))), (count, count))
    return connected_components(links, directed=False)[1]


def often_repeated(trials: np.ndarray) -> np.ndarray:
    """The images shown more than twice as often as is typical, or at all twice where most were shown once."""
    shown = np.isfinite(trials).sum(0).max(1)
    typical = np.median(shown)
    return shown > (2 * typical if typical > 1 else 1)


def repeated_images(recording: Recording) -> np.ndarray:
    """Those that any cohort was shown often."""
    repeated = np.zeros(recording.shape[1], bool)
    for cohort in recording.cohorts:
        repeated[cohort.rows] |= often_repeated(cohort.trials)
    return repeated


def fewest_images(recording: Recording, groups: np.ndarray | None = None) -> int:
    """How many images a typical neuron of the smallest session saw. One of the `groups` is worth at most five."""
    seen = np.zeros(recording.shape[2])
    for rows, neurons, trials in recording.cohorts:
        worth = 1 if groups is None else min(1, _GROUP_WORTH * len(np.unique(groups[rows])) / len(rows))
        seen[neurons] = np.isfinite(trials).any(0).sum(0) * worth
    sessions = recording.by_neuron.get("session", np.zeros(len(seen)))
    return round(pd.Series(seen[seen > 0]).groupby(sessions[seen > 0]).median().min())


class _Deck:
    """Deals whole groups, in a seeded order. `groups` join the `related` images that are near copies."""

    def __init__(self, recording: Recording, related: np.ndarray, groups: np.ndarray, seed: int) -> None:
        self.cohorts, self.groups, self.seed = recording.cohorts, groups, seed
        # A few copies follow the first of their kind, so that a change of crop does not deal every image anew.
        self.units = groups if related.max() - groups.max() > _FEW_COPIES * len(groups) else related

    def places(self, piles: np.ndarray | int = 0) -> np.ndarray:
        """For each image, a place from 0 to 1. They are spread evenly in each of the piles, and in each cohort."""
        sizes = np.bincount(self.units)
        strata = np.zeros(len(sizes), int)
        strata[self.units] = piles
        for cohort in self.cohorts:
            strata = pd.factorize(2 * strata + (np.bincount(self.units[cohort.rows], minlength=len(sizes)) > 0))[0]
        # RandomState's stream is frozen across NumPy versions, so a study keeps its split.
        rng = np.random.RandomState(self.seed)
        order = rng.permutation(len(sizes))
        dealt = pd.Series(sizes[order]).groupby(strata[order])
        places = np.empty(len(sizes))
        places[order] = (dealt.cumsum() - sizes[order] / 2) / dealt.transform("sum")
        if len(self.cohorts) > 1:  # or else every stratum of one image would fall in the middle
            places = (places + rng.random_sample(strata.max() + 1)[strata]) % 1
        return _together(places[self.units], self.groups)


def choose_split(
    recording: Recording, related: np.ndarray, groups: np.ndarray, settings: Split | None, move_copies: bool = False
) -> Chosen:
    """A split that the user gives, by shares or by a column, turns folds off."""
    given = recording.by_stimulus.get("split")
    if settings is None and (published := recording.by_stimulus.get("published_split")) is not None:
        return _one_split(_together(published, groups) if move_copies else published, groups, "as published")
    settings = settings or Split()
    deck, origin = _Deck(recording, related, groups, settings.seed), f"drawn with seed {settings.seed}"
    if given is None and (count := settings.folds_for(fewest_images(recording, groups))) > 1:
        labels, smallest = _folds(deck.places(), count)
        if smallest >= FEWEST_IMAGES:
            return Chosen(labels, origin)
        if settings.folds:
            raise StriateError(
                f"There are too few images for {count} folds: one would test or validate on {smallest}, and each "
                f"needs {FEWEST_IMAGES}. {_counts(groups)} {_ALIKE}"
            )

    fixed, never_test = np.full(len(groups), "", "U10"), np.zeros(len(groups), bool)
    if given is not None:
        if settings.test == "repeated":
            raise StriateError('The images have a split column, so "split: {test: repeated}" cannot apply.')
        fixed[:] = _given_to_groups(given, recording, related, groups, move_copies)
        # Where a column has no validation images, they are drawn from its training images.
        complete = [cohort.rows for cohort in recording.cohorts if "validation" in given[cohort.rows]]
        never_test = (fixed == "train") & ~np.isin(groups, groups[np.concatenate([[], *complete]).astype(int)])
        whose = "" if (given != "").all() else " where a session has a split column"
        origin = f"test set as given{whose}, the rest {origin}" if never_test.any() or whose else "as given"
        fixed[never_test] = ""
    elif settings.test == "repeated":
        if not (repeated := repeated_images(recording)).any():
            raise StriateError('"split: {test: repeated}" needs some images that were shown more often than most.')
        fixed[np.isin(groups, groups[repeated])] = "test"
        for cohort in recording.cohorts:
            never_test[cohort.rows] |= repeated[cohort.rows].any()
        never_test = np.isin(groups, groups[never_test])
        origin = f"the repeated images are the test set; seed {settings.seed}"
    places = deck.places(np.where(fixed == "", never_test, 2))
    cuts = np.array([1 - settings.test_share - settings.validation_share, 1 - settings.test_share])
    drawn = np.where(never_test, np.digitize(places, cuts / cuts[1]), np.digitize(places, cuts))
    chosen = _one_split(np.where(fixed == "", np.array(SPLITS)[drawn], fixed), groups, origin)
    for rows, neurons, _ in recording.cohorts:
        if "train" not in chosen.labels["split"][rows]:
            name = recording.by_neuron.get("neuron", range(recording.shape[2]))[neurons[0]]
            raise StriateError(f'The session of neuron "{name}" has no training images, so it cannot be fitted.')
    return chosen


def _folds(places: np.ndarray, count: int) -> tuple[dict[str, np.ndarray], int]:
    """Each fold validates on the start of the next. Also the size of the smallest set."""
    fold, within = np.divmod(places * count, 1)
    validated = np.where(within < _VALIDATION_SHARE * (count - 1), (fold - 1) % count, -1).astype(int)
    labels = {"split": np.full(len(fold), "test"), "fold": fold.astype(int), "validation_fold": validated}
    return labels, np.bincount(validated[validated >= 0], minlength=count).min()


def _one_split(split: np.ndarray, groups: np.ndarray, origin: str) -> Chosen:
    for name in SPLITS:
        if (count := (split == name).sum()) < FEWEST_IMAGES:
            raise StriateError(
                f"There are too few images: the {name} split has {count} images, and needs at least "
                f"{FEWEST_IMAGES}. {_counts(groups)} {_ALIKE}"
            )
    return Chosen({"split": split}, origin)


def _counts(groups: np.ndarray) -> str:
    return f"The recording has {len(groups):,} images in {groups.max() + 1:,} groups (families or copies)."


def _together(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values[np.unique(groups, return_index=True)[1][groups]]


def _given_to_groups(
    given: np.ndarray, recording: Recording, related: np.ndarray, groups: np.ndarray, move_copies: bool
) -> np.ndarray:
    """An image of a session with no split column follows any like it that has one."""
    first = pd.Series(given).mask(given == "").groupby(groups).transform("first").fillna("").to_numpy(str)
    given = first if move_copies else np.where(given == "", first, given)
    _check_kept_together(given, related, recording, "identical images or of one family", "")
    advice = ' If they are different stimuli, add "copies: distinct" to the dataset instead.'
    _check_kept_together(given, groups, recording, "nearly the same inside the crop", advice)
    return given


def _check_kept_together(split: np.ndarray, groups: np.ndarray, recording: Recording, why: str, advice: str) -> None:
    first = np.unique(groups, return_index=True)[1][groups]
    if len(apart := np.flatnonzero(split != split[first])):
        names, row = recording.stimulus_names, apart[0]
        raise StriateError(
            f'"{names[first[row]]}" is in the {split[first[row]]} split and "{names[row]}" in the {split[row]} '
            f'split, but they are {why}. Put them in the same split, or add "copies: together" to the dataset, which '
            f"moves {plural(len(apart), 'image')} to the split of the first like it.{advice}"
        )
