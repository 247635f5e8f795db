"""Training, validation and test images. Nothing here sees a response's value."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from striate.errors import StriateError, plural
from striate.recordings.recording import Recording
from striate.study.dataset import Split

SPLITS = ("train", "validation", "test")
FEWEST_IMAGES = 4  # in each split: Fisher's z needs more than three
_FEW_COPIES = 0.03  # of the images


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


def draw_split(groups: np.ndarray, settings: Split, test: np.ndarray | None = None) -> np.ndarray:
    """Deal whole groups, in a seeded order, until each split has its share of the images.

    If `test` marks images, their groups are the test set, and the rest are dealt between the other two.
    """
    sizes = np.bincount(groups)
    # RandomState's stream is frozen across NumPy versions, so a study keeps its split.
    order = np.random.RandomState(settings.seed).permutation(len(sizes))
    cuts = np.array([1 - settings.test_share - settings.validation, 1 - settings.test_share])
    if test is not None:
        order, cuts = order[~np.isin(order, groups[test])], cuts / cuts[1]
    midpoints = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes[order].sum()
    assigned = np.full(len(sizes), SPLITS.index("test"))
    assigned[order] = np.digitize(midpoints, cuts)
    return np.array(SPLITS)[assigned[groups]]


def often_repeated(trials: np.ndarray) -> np.ndarray:
    """The images shown more than twice as often as is typical, or at all twice where most were shown once."""
    shown = np.isfinite(trials).sum(0).max(1)
    typical = np.median(shown)
    return shown > (2 * typical if typical > 1 else 1)


def choose_split(
    recording: Recording, related: np.ndarray, groups: np.ndarray, settings: Split | None, move_copies: bool = False
) -> tuple[np.ndarray, str]:
    """Each image's split, and how it came about. `groups` join the `related` images that are near copies."""
    given = recording.by_stimulus.get("split")
    if settings is None and (published := recording.by_stimulus.get("published_split")) is not None:
        return (_together(published, groups) if move_copies else published), "as published"
    settings = settings or Split()
    test, origin = None, f"drawn with seed {settings.seed}"
    if given is not None:
        if settings.test == "repeated":
            raise StriateError('The images have a split column, so "split: {test: repeated}" cannot apply.')
        if move_copies:
            given = _together(given, groups)
        _check_kept_together(given, related, recording, "identical images or of one family", "")
        advice = ' If they are different stimuli, add "copies: distinct" to the dataset instead.'
        _check_kept_together(given, groups, recording, "nearly the same inside the crop", advice)
        if "validation" in given:
            return given, "as given"
        test, origin = given == "test", f"test set as given, the rest {origin}"
    elif settings.test == "repeated":
        test, origin = often_repeated(recording.trials), f"the repeated images are the test set; seed {settings.seed}"
        if not test.any():
            raise StriateError('"split: {test: repeated}" needs some images that were shown more often than most.')
    # A few copies follow the first of their kind, so that a change of crop does not deal every image anew.
    if related.max() - groups.max() > _FEW_COPIES * len(groups):
        return draw_split(groups, settings, test), origin
    split = draw_split(related, settings, None if test is None else np.isin(groups, groups[test]))
    return _together(split, groups), origin


def _together(split: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return split[np.unique(groups, return_index=True)[1][groups]]


def _check_kept_together(split: np.ndarray, groups: np.ndarray, recording: Recording, why: str, advice: str) -> None:
    first = np.unique(groups, return_index=True)[1][groups]
    if len(apart := np.flatnonzero(split != split[first])):
        names, row = recording.stimulus_names, apart[0]
        raise StriateError(
            f'"{names[first[row]]}" is in the {split[first[row]]} split and "{names[row]}" in the {split[row]} '
            f'split, but they are {why}. Put them in the same split, or add "copies: together" to the dataset, which '
            f"moves {plural(len(apart), 'image')} to the split of the first like it.{advice}"
        )


def check_sizes(split: np.ndarray, groups: np.ndarray) -> None:
    for name in SPLITS:
        if (count := (split == name).sum()) < FEWEST_IMAGES:
            raise StriateError(
                f"The {name} split has {count} images, and needs at least {FEWEST_IMAGES}. The recording has "
                f"{len(split):,} images in {groups.max() + 1:,} groups (families or copies). "
                'If images that look alike are different stimuli, add "copies: distinct" to the dataset.'
            )
