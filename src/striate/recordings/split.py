"""Training, validation and test images. Nothing here sees a response's value."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from striate.errors import StriateError
from striate.study.dataset import Split

SPLITS = ("train", "validation", "test")
FEWEST_IMAGES = 4  # in each split: Fisher's z needs more than three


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


def draw_split(groups: np.ndarray, settings: Split) -> np.ndarray:
    """Deal whole groups, in a seeded order, until each split has its share of the images."""
    sizes = np.bincount(groups)
    # RandomState's stream is frozen across NumPy versions, so a study keeps its split.
    order = np.random.RandomState(settings.seed).permutation(len(sizes))
    midpoints = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(groups)
    cuts = [1 - settings.test - settings.validation, 1 - settings.test]
    assigned = np.empty(len(sizes), int)
    assigned[order] = np.digitize(midpoints, cuts)
    return np.array(SPLITS)[assigned[groups]]


def check_sizes(split: np.ndarray, groups: np.ndarray) -> None:
    for name in SPLITS:
        if (count := (split == name).sum()) < FEWEST_IMAGES:
            raise StriateError(
                f"The {name} split has {count} images, and needs at least {FEWEST_IMAGES}. The recording has "
                f"{len(split):,} images in {groups.max() + 1:,} groups (families or identical images)."
            )
