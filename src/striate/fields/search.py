"""Finding each neuron's fields, coarse to fine, by their marginal likelihood on training images.

In each fold, each neuron follows a path of its own. A field that several reach is computed once for them all.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from striate.fields.lattice import Field
from striate.fields.maps import Maps
from striate.fields.process import Evidence, Lesson, Observed

# A search costs the cube of its images, and so sees a sample. The weights are then solved on them all.
MOST_IMAGES = 800
TEMPERATURE = 5.0  # fields are mixed by softmax(gain / this): the prior is never quite right
LEAST_STEP, MOST_ROUNDS = 2.0, 12  # a neuron moves on only for so much gain
MOST_FIELDS, LEAST_SHARE = 8, 0.05  # in a neuron's mixture; the second is of its best field's
_KEPT_BYTES = 4 * 10**8  # of eigenvectors, for later searches of the same layer


@dataclass
class Mixture:
    """One fold's choices. The dicts have a value for each neuron, under each field that any of them uses."""

    shares: dict[Field, np.ndarray]
    penalties: dict[Field, np.ndarray]
    images: np.ndarray  # that the search saw
    left_out: np.ndarray  # (those images, neuron), about each neuron's mean


@dataclass
class _Search:
    """One fold's."""

    images: np.ndarray
    lesson: Lesson
    found: dict[Field, list[tuple[np.ndarray, Evidence]]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        self.n_neurons = self.lesson.responses.shape[1]
        self.gains: dict[Field, np.ndarray] = defaultdict(lambda: np.full(self.n_neurons, -np.inf))
        self.key = self.images.tobytes(), self.lesson.root.tobytes()  # all that a field's spectrum depends on
        self._reached = np.zeros(self.n_neurons)

    def first_wishes(self, maps: Maps) -> dict[Field, np.ndarray]:
        """Coarse fields would miss a small, rough one, so each neuron also tries the place that it follows most."""
        wishes: dict[Field, np.ndarray] = defaultdict(lambda: np.zeros(self.n_neurons, bool))
        for neuron, position in enumerate(maps.positions[maps.strongest_places(self.images, self.lesson.responses)]):
            wishes[maps.lattice.around(position)][neuron] = True
        return wishes | dict.fromkeys(maps.lattice.coarse(), np.ones(self.n_neurons, bool))

    def next_wishes(self, neighbours: Callable[[Field], Iterator[Field]]) -> dict[Field, np.ndarray]:
        fields, gains = self._table()
        moving, best = gains.max(0) > self._reached + LEAST_STEP, gains.argmax(0)
        self._reached = np.where(moving, gains.max(0), self._reached)
        wishes: dict[Field, np.ndarray] = defaultdict(lambda: np.zeros(self.n_neurons, bool))
        for place in np.unique(best[moving]):
            for neighbour in neighbours(fields[place]):
                wishes[neighbour] |= moving & (best == place) & np.isinf(self.gains[neighbour])
        return {each: who for each, who in wishes.items() if who.any()}

    def note(self, visited: Field, neurons: np.ndarray, evidence: Evidence) -> None:
        self.gains[visited][neurons] = evidence.gain
        self.found[visited].append((neurons, evidence))

    def _table(self) -> tuple[list[Field], np.ndarray]:
        fields = sorted(self.found)
        return fields, np.array([self.gains[each] for each in fields])

    def mixture(self, most: int) -> Mixture:
        fields, gains = self._table()
        shares = np.exp((gains - gains.max(0)) / TEMPERATURE)
        ranks = (-gains).argsort(0, kind="stable").argsort(0)
        shares *= (ranks < most) & (shares >= LEAST_SHARE)
        used = {each: share for each, share in zip(fields, shares / shares.sum(0), strict=True) if share.any()}
        penalties, left_out = {each: np.zeros(self.n_neurons) for each in used}, np.zeros(self.lesson.responses.shape)
        for each, share in used.items():
            for neurons, evidence in self.found[each]:
                penalties[each][neurons] = evidence.penalty
                left_out[:, neurons] += share[neurons] * evidence.left_out
        return Mixture(used, penalties, self.images, left_out)


def _sample(images: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(images)[:MOST_IMAGES])


def find_fields(maps: Maps, observed: Observed, training: Sequence[np.ndarray], map_: Callable) -> list[Mixture]:
    """`training` has each fold's images. `map_` may run its calls side by side."""
    seen = observed.precision.sum(1) > 0
    samples = [_sample(images[seen[images]] if seen[images].any() else images) for images in training]
    searches = [_Search(images, Lesson(observed.of(images))) for images in samples]
    # Folds share a kernel, unless their samples are so far apart that a kernel each is less work.
    together = np.unique(np.concatenate(samples))
    is_shared = len(together) ** 2 <= sum(len(images) ** 2 for images in samples)

    def visit(each: Field) -> None:
        shared = cache(lambda: _pooled_or_kernel(maps, each, together, len(samples[0])))
        for search, wished in zip(searches, wishes, strict=True):
            if each not in wished:
                continue
            if (spectrum := maps.spectra.get((each, search.key))) is None:
                if is_shared:
                    (values, is_kernel), rows = shared(), np.searchsorted(together, search.images)
                    own = values[rows][:, rows] if is_kernel else values[rows]
                else:
                    own, is_kernel = _pooled_or_kernel(maps, each, search.images, len(search.images))
                spectrum = search.lesson.spectrum(own, is_kernel)
                if len(maps.spectra) * 4 * len(search.images) ** 2 < _KEPT_BYTES:
                    maps.spectra[each, search.key] = spectrum
            neurons = np.flatnonzero(wished[each])
            search.note(each, neurons, search.lesson.evidence(spectrum, neurons))

    wishes = [search.first_wishes(maps) for search in searches]
    for _ in range(MOST_ROUNDS):
        list(map_(visit, sorted(set().union(*wishes))))
        if not any(wishes := [search.next_wishes(maps.lattice.neighbours) for search in searches]):
            break
    # With more images than the search saw, each field costs more to solve, and mixing gains less.
    return [search.mixture(MOST_FIELDS // (1 + (len(training[0]) > 2 * MOST_IMAGES))) for search in searches]


def _pooled_or_kernel(maps: Maps, each: Field, images: np.ndarray, most_features: int) -> tuple[np.ndarray, bool]:
    pooled = maps.pooled(each, images, maps.n_searched)
    return (pooled @ pooled.T, True) if pooled.shape[1] > most_features else (pooled, False)
