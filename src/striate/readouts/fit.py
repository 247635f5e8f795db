"""One layer's readouts for every neuron of a recording, as a dataset to store."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
import torch
import xarray as xr
from scipy import sparse

from striate.features.source import Layer
from striate.fields.lattice import Grid
from striate.fields.low_rank import LowRank
from striate.fields.maps import Maps
from striate.patchwork import Patch, Patchwork
from striate.readouts.design import Design
from striate.readouts.kind import FoldedProblem, FoldResponses, readout_kind
from striate.readouts.losses import Targets, loss_code
from striate.recordings.cohorts import all_responses, cohorts_of, folds_of, in_neuron_order, neuron_order
from striate.recordings.recording import Cohort
from striate.recordings.trials import choose_family
from striate.study.models import Readout


class SplitRecording:
    """A recording as every fit uses it, prepared once for all the layers of a job."""

    def __init__(self, recording: xr.Dataset, as_one_cohort: bool = False) -> None:
        self.neurons, folds = recording.neuron.values, folds_of(recording)
        self.held_out = folds[0].held_out if len(folds) == 1 else recording.stimulus.values
        self.cohorts = [Cohort.of_all(recording.trials.values)] if as_one_cohort else cohorts_of(recording)
        self.folds = [list(_responses(cohort, recording)) for cohort in self.cohorts]
        self.family = cache(lambda requested: choose_family(requested, all_responses(self.cohorts)))

    def as_fit(self, predictions: Sequence[np.ndarray], family: str, link: str, **by_neuron: Any) -> xr.Dataset:
        """What every fit has, whatever made it. Each cohort's predictions are for each fold's held-out images in turn.

        With folds, an image's `prediction` is from the fold that tests on it, and its `validation_prediction` from
        the one, if any, that validates on it.
        """
        place = np.zeros(self.held_out.max() + 1, int)
        place[self.held_out] = np.arange(len(self.held_out))
        patches: dict[str, list[Patch]] = {}
        for cohort, folds, values in zip(self.cohorts, self.folds, predictions, strict=True):
            rows = place[cohort.rows[np.concatenate([fold.rows.held_out for fold in folds])]]
            validates = np.concatenate([np.isin(fold.rows.held_out, fold.rows.validation) for fold in folds])
            parts = {"prediction": ~validates, "validation_prediction": validates}
            for name, own in parts.items() if len(folds) > 1 else [("prediction", slice(None))]:
                patches.setdefault(name, []).append(Patch((rows[own], cohort.neurons), values[own].astype(np.float32)))
        shape = len(self.held_out), len(self.neurons)
        return xr.Dataset(
            {name: Patchwork(shape, each).as_variable(("stimulus", "neuron")) for name, each in patches.items()}
            | {name: ("neuron", values) for name, values in by_neuron.items()},
            {"stimulus": self.held_out, "neuron": self.neurons},
            {"family": family, "link": link},
        )


def _responses(cohort: Cohort, recording: xr.Dataset) -> Iterator[FoldResponses]:
    for rows in folds_of(recording, cohort.rows):
        train, validation = (Targets.from_trials(cohort.trials[:, each]) for each in (rows.train, rows.validation))
        yield FoldResponses(rows, train, validation, cohort.trials)


class Features(Protocol):
    """As `Activations`: each is `offset + unit * deviation`."""

    offset: np.ndarray
    shape: tuple[int, ...]
    unit: float

    def column_blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]: ...


class StoredLayer:
    """A layer's activations. What was last made of them is kept, for the analyses that share a split."""

    def __init__(self, activations: Features, device: torch.device, grids: Sequence[Grid] = ()) -> None:
        self.activations, self.device = activations, device
        self.grids = Layer(name="", shape=activations.shape, grids=grids).maps
        self._last: dict[tuple, Any] = {}

    def _kept(self, make: Callable[[], Any], *rows: np.ndarray) -> Any:
        if (key := tuple(each.tobytes() for each in rows)) not in self._last:
            self._last.clear()  # so that two are never in memory at once
            self._last[key] = make()
        return self._last[key]

    def design(self, rows: np.ndarray, train: np.ndarray, held_out: np.ndarray) -> Design:
        """`train` and `held_out` are places among `rows`."""
        blocks, split = self.activations.column_blocks(rows), (rows[train], rows[held_out])
        return self._kept(lambda: Design.from_blocks(blocks, len(self.activations.offset), *split), *split)

    def maps(self, rows: np.ndarray, train: np.ndarray) -> Maps:
        blocks = (block[rows] for block in self.activations.column_blocks(rows))
        return self._kept(lambda: Maps(blocks, (len(rows), len(self.activations.offset)), self.grids, train), rows)

    def fit(self, recording: SplitRecording, readout: Readout) -> xr.Dataset:
        """Weights that apply to the raw activations, and predictions for validation and test stimuli."""
        kind = readout_kind(readout)
        family, solutions = recording.family(kind.family), []
        settings = loss_code(family, readout.link), readout.penalty, self.device
        for cohort, folds in zip(recording.cohorts, recording.folds, strict=True):
            features = partial(self.design, cohort.rows), partial(self.maps, cohort.rows), self.activations.shape
            solutions.append(kind.solve_layer(FoldedProblem(*features, folds, *settings)))

        def joined(values: Iterator[np.ndarray]) -> np.ndarray:
            return in_neuron_order(recording.cohorts, list(values))

        unit, offset = self.activations.unit, self.activations.offset
        weights = _low_rank_weights if isinstance(solutions[0].coef, LowRank) else _sparse_weights
        return recording.as_fit(
            [each.prediction for each in solutions],
            family,
            readout.link if family == "poisson" else "identity",
            intercept=joined(each.intercept - each.coef @ (offset / unit) for each in solutions),
            penalty=joined(each.penalty for each in solutions),
            status=joined(each.status for each in solutions),
        ).assign(weights(solutions, neuron_order(recording.cohorts), unit))


def _sparse_weights(solutions: Sequence[Any], order: np.ndarray, unit: float) -> dict[str, tuple]:
    rows = [row for each in solutions for row in zip(*_rows_of(each.coef, each.scale), strict=True)]
    features, weights, standardised = zip(*(rows[row] for row in order), strict=True)
    return {
        "n_weights": ("neuron", list(map(len, features))),
        "weight": ("nonzero", np.concatenate(weights) / unit),
        "standardised_weight": ("nonzero", np.concatenate(standardised)),
        "feature": ("nonzero", np.concatenate(features, dtype=np.int32, casting="same_kind")),
    }


def _low_rank_weights(solutions: Sequence[Any], order: np.ndarray, unit: float) -> dict[str, tuple]:
    weights = LowRank.in_order([each.coef for each in solutions], order)
    space = np.concatenate([each.space for each in solutions])[order]
    return weights.times(1 / unit).to_variables() | {"field": (("neuron", "place"), np.float32(space))}


def _rows_of(coef: sparse.csr_array, scale: np.ndarray) -> list[list[np.ndarray]]:
    """Each neuron's features, weights and standardised weights."""
    columns = coef.indices, coef.data, np.float32(coef.data * scale[coef.indices])
    return [np.split(values, coef.indptr[1:-1]) for values in columns]
