"""The readouts as scikit-learn style estimators."""

import warnings
from numbers import Real
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from striate.compute import torch_device
from striate.errors import StriateError
from striate.features.source import Layer
from striate.fields.maps import Maps
from striate.fields.receptive_fields import centres_and_sizes
from striate.readouts.design import Design
from striate.readouts.factorised import solve_factorised
from striate.readouts.field import solve_field
from striate.readouts.lasso import solve_lasso
from striate.readouts.losses import Targets, loss_code, rate
from striate.readouts.ridge import solve_ridge
from striate.readouts.solution import Solution, penalty_for_refit
from striate.recordings.cohorts import Fold
from striate.recordings.trials import as_trials, choose_family

Penalty = float | np.ndarray | Literal["auto"]
Family = Literal["auto", "poisson", "gaussian"]
Link = Literal["elu", "exp"]
Device = Literal["auto", "cpu", "cuda"]


class _Readout(MultiOutputMixin, RegressorMixin, BaseEstimator):
    penalty: float | Literal["auto"] = "auto"
    family: Family = "gaussian"
    link: Link = "elu"
    device: Device
    random_state: int | None
    _needs_validation = True
    _refits = True  # on all stimuli, once validation stimuli of its own choosing have set the penalty

    def _solver(
        self, design: Design, train: Targets, penalty: Penalty, validation: Targets, device: torch.device
    ) -> Solution:
        raise NotImplementedError

    def fit(self, X: ArrayLike, Y: ArrayLike, validation: ArrayLike | None = None) -> Self:
        """Fit X (stimulus, feature) to Y (stimulus, neuron) or (repeat, stimulus, neuron), NaN for no trial.

        `validation` is a Boolean mask of stimuli that choose the penalty and are not trained on. Without
        it, "auto" chooses on a random fifth of the stimuli and then refits on all of them.
        """
        if self.penalty != "auto" and not (isinstance(self.penalty, Real) and 0 < self.penalty < np.inf):
            raise StriateError(f'penalty must be a positive number or "auto", not {self.penalty!r}.')
        features = validate_data(self, X, dtype=[np.float64, np.float32, np.float16], ensure_all_finite=False)
        trials = as_trials(np.asarray(Y), "Y")
        if trials.shape[1] != len(features):
            raise StriateError(f"X has {len(features):,} stimuli but Y has {trials.shape[1]:,}.")
        self.family_ = choose_family(self.family, trials)
        self._one_dimensional = np.ndim(Y) == 1
        self._loss = loss_code(self.family_, self.link)

        held_out = np.zeros(len(features), bool) if validation is None else np.asarray(validation)
        if held_out.dtype != bool or held_out.shape != (len(features),) or held_out.all():
            raise StriateError("validation must hold one Boolean for each stimulus, and not all True.")
        penalty: Penalty = self.penalty
        if self.penalty == "auto" and self._needs_validation and not held_out.any():
            if len(features) < 10:
                raise StriateError('penalty="auto" needs at least 10 stimuli.')
            fifth = np.random.default_rng(self.random_state).permutation(len(features)) % 5 == 0
            if self._refits:
                self._solve(features, trials, fifth, "auto")
                penalty = penalty_for_refit(self.penalty_)
            else:
                held_out = fifth
        self._solve(features, trials, held_out, penalty)

        if stuck := np.flatnonzero(self.status_ == "not_converged").tolist():
            warnings.warn(f"The fits of neurons {stuck} did not converge.", ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predicted responses (rates), as (stimulus, neuron)."""
        check_is_fitted(self)
        features = validate_data(self, X, reset=False)
        rates = rate(self._weighted(features.T).T + self.intercept_, self._loss)
        return rates[:, 0] if self._one_dimensional else rates

    def _weighted(self, features: np.ndarray) -> np.ndarray:
        used = np.unique(self.coef_.indices)
        return self.coef_[:, used] @ features[used]

    def _solve(
        self,
        features: np.ndarray,
        trials: np.ndarray,
        held_out: np.ndarray,
        penalty: Penalty,
    ) -> None:
        design = Design.from_array(features, np.flatnonzero(~held_out), np.flatnonzero(held_out))
        train, validation = (Targets.from_trials(trials[:, ~held_out]), Targets.from_trials(trials[:, held_out]))
        solution = self._solver(design, train, penalty, validation, torch_device(self.device))
        self.coef_, self.intercept_ = solution.coef, solution.intercept
        self.penalty_, self.status_ = solution.penalty, solution.status


class LassoReadout(_Readout):
    """A sparse linear readout for each neuron, solved to optimality.

    For each neuron, with z = w.x + b, it minimises

        mean over observed trials of (rate(z) - y log rate(z))  +  penalty * sum |w|

    or half the squared error for the Gaussian family. The penalty applies to features standardised
    by sqrt(variance + 0.1 * the mean variance of all features), so X's units do not matter.

    Parameters
    ----------
    penalty : a positive number, or "auto" to choose one for each neuron on validation stimuli.
    family : "poisson", "gaussian", or "auto": Poisson if Y holds only counts.
    link : for Poisson, "elu" (rate = exp(z - 1) up to z = 1, then z) or "exp".
    device : "auto", "cpu" or "cuda".
    random_state : seeds the choice of validation stimuli when `fit` is given none.

    Attributes
    ----------
    coef_ : SciPy sparse array (neuron, feature). With `intercept_` it applies to X as given.
    intercept_, penalty_ : arrays (neuron,).
    status_ : array (neuron,) of "ok", "empty" (no weight survived), "silent" (its response never
        varies), "unmeasured" (no trials) or "not_converged".
    family_ : the family used.
    """

    def __init__(
        self,
        penalty: float | Literal["auto"] = "auto",
        family: Family = "auto",
        link: Link = "elu",
        device: Device = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.penalty, self.family, self.link = penalty, family, link
        self.device, self.random_state = device, random_state

    def _solver(
        self, design: Design, train: Targets, penalty: Penalty, validation: Targets, device: torch.device
    ) -> Solution:
        return solve_lasso(design, train, self._loss, penalty, validation, device)


class RidgeReadout(_Readout):
    """As `LassoReadout`, but minimising half the mean squared error plus penalty * sum w^2 / 2."""

    def __init__(
        self, penalty: float | Literal["auto"] = "auto", device: Device = "auto", random_state: int | None = 0
    ) -> None:
        self.penalty, self.device, self.random_state = penalty, device, random_state

    def _solver(
        self, design: Design, train: Targets, penalty: Penalty, validation: Targets, device: torch.device
    ) -> Solution:
        return solve_ridge(design, train, penalty, validation, device)


class FieldReadout(_Readout):
    """Local, smooth weights for each neuron, chosen by marginal likelihood. It needs no validation stimuli.

    Parameters
    ----------
    shape : the (y, x, channel) from which X's columns were flattened. Without it they have no map, and this is ridge
        regression with each neuron's most likely penalty.
    family : "poisson", "gaussian", or "auto": Poisson if Y holds only counts. For Poisson, the linear prediction goes
        through `link`, with a gain and offset that are fitted to leave-one-out predictions.
    link : "elu" or "exp", as for `LassoReadout`.

    Attributes
    ----------
    field_ : array (neuron, y, x): the length of the neuron's standardised weights at each place.
    centre_, size_ : arrays (neuron, 2) and (neuron,): the row and column of its middle, and its SD, in cells.
    coef_, intercept_, penalty_, status_, family_ : as for `LassoReadout`. `coef_` is built when it is asked for.
    """

    _needs_validation = False

    def __init__(
        self,
        shape: tuple[int, int, int] | None = None,
        family: Family = "auto",
        link: Link = "elu",
    ) -> None:
        self.shape, self.family, self.link = shape, family, link

    def _solve(self, features: np.ndarray, trials: np.ndarray, held_out: np.ndarray, penalty: Penalty) -> None:
        shape = (features.shape[1],) if self.shape is None else tuple(self.shape)
        if np.prod(shape) != features.shape[1] or len(shape) not in (1, 3) or min(shape) < 1:
            raise StriateError(f"X has {features.shape[1]:,} features, which is not a (y, x, channel) map of {shape}.")
        if held_out.any():
            features, trials = features[~held_out], trials[:, ~held_out]
        (grid,), rows = Layer(name="", shape=shape).maps, np.arange(len(features))
        maps = Maps([features], features.shape, [grid], rows)
        solution = solve_field(maps, trials, [Fold(rows, rows[:0], rows[:0])], self._loss, refit=False)
        self._weights, self.intercept_ = solution.coef, solution.intercept
        self.penalty_, self.status_ = solution.penalty, solution.status
        self.field_ = solution.space.reshape(-1, *grid)
        self.centre_, self.size_ = centres_and_sizes(self.field_)

    def _weighted(self, features: np.ndarray) -> np.ndarray:
        return self._weights @ features

    @property
    def coef_(self) -> sparse.csr_array:
        return self._weights.to_sparse()


class FactorisedReadout(_Readout):
    """As `LassoReadout`, but each neuron's weights are three non-negative maps, each times channel weights.

    `shape` is the (y, x, channel) from which X's columns were flattened. It has no penalty: it is trained by
    AdamW and stopped early on validation stimuli, which it therefore never trains on.
    """

    _refits = False

    def __init__(
        self,
        shape: tuple[int, int, int],
        family: Family = "auto",
        link: Link = "elu",
        device: Device = "auto",
        random_state: int | None = 0,
    ) -> None:
        self.shape, self.family, self.link = shape, family, link
        self.device, self.random_state = device, random_state

    def _solver(
        self, design: Design, train: Targets, penalty: Penalty, validation: Targets, device: torch.device
    ) -> Solution:
        if np.prod(self.shape) != design.n_columns:
            raise StriateError(f"X has {design.n_columns:,} features, which is not a map of shape {self.shape}.")
        return solve_factorised(design, self.shape, train, validation, self._loss, device)
