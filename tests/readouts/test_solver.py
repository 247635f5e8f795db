import numpy as np
import pytest
import statsmodels.api as sm
import torch
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.model_selection import cross_val_score

from striate import LassoReadout, StriateError
from striate.readouts import lasso, screening
from striate.readouts.design import Design

LOSSES = [("poisson", "elu"), ("poisson", "exp"), ("gaussian", "elu")]


def population(n=600, p=900, neurons=6, seed=0, means=1.5):
    """Correlated, rectified features of uneven scale, and neurons with five true weights each."""
    rng = np.random.default_rng(seed)
    X = np.maximum(rng.normal(size=(n, 40)) @ rng.normal(size=(40, p)) / 6 + rng.normal(size=(n, p)), 0)
    drive = X[:, : 5 * neurons].reshape(n, neurons, 5).sum(2)
    rates = means * (0.1 + drive) / (0.1 + drive).mean(0)
    Y = rng.poisson(rates, (3, n, neurons)).astype(float)
    Y[rng.random(Y.shape) < 0.2] = np.nan
    Y[:, :50, 0] = np.nan
    return X * rng.uniform(0.5, 2, p), Y, rates


def scale_of(X):
    return np.sqrt(X.var(0) + 0.1 * X.var(0).mean())


def worst_violation(X, Y, model):
    """The optimality conditions from single trials, in float64, as a share of each penalty."""
    coef = model.coef_.toarray()
    drive = X @ coef.T + model.intercept_
    if model.family_ == "gaussian":
        slope = drive - Y
    elif model.link == "exp":
        slope = np.exp(drive) - Y
    else:
        slope = np.where(drive > 1, 1 - Y / np.maximum(drive, 1), np.exp(np.minimum(drive, 1) - 1) - Y)
    slope = np.nansum(slope, 0) / np.isfinite(Y).sum((0, 1))
    gradient = slope.T @ ((X - X.mean(0)) / scale_of(X)) / model.penalty_[:, None]
    excess = np.where(coef == 0, np.abs(gradient) - 1, np.abs(gradient + np.sign(coef)))
    return np.maximum(excess.max(1), np.abs(slope.sum(0)) / model.penalty_)


def r_of(model, X, rates):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(model.predict(X).T, rates.T, strict=False)])


@pytest.fixture(params=[False, True], ids=["exact gradients", "rough gradients"])
def either_screen(request, monkeypatch):
    monkeypatch.setattr(screening, "has_fast_integers", lambda device: request.param and device.type == "cpu")


@pytest.mark.usefixtures("either_screen")
@pytest.mark.parametrize(("family", "link"), LOSSES)
@pytest.mark.parametrize("penalty", [0.1, 0.005, "auto"])
def test_optimality_conditions_hold(family, link, penalty):
    X, Y, _ = population()
    model = LassoReadout(penalty, family, link).fit(X, Y)
    assert (model.status_ == "ok").all()
    assert worst_violation(X, Y, model).max() < 0.02


@pytest.mark.usefixtures("either_screen")
@pytest.mark.parametrize("seed", [*range(25), 133, 268])
def test_optimality_on_awkward_problems(seed):
    rng = np.random.default_rng(seed)
    n, p, rank = rng.integers(20, 300), rng.integers(1, 400), rng.integers(1, 30)
    X = rng.standard_t(3, (n, rank)) @ rng.normal(size=(rank, p)) + 10.0 ** -rng.integers(5) * rng.normal(size=(n, p))
    X = np.maximum(X - rng.choice([-50, 0, 3]), 0) + 1000 * rng.integers(2)
    Y = rng.poisson(rng.choice([0.3, 3, 100]) * (0.2 + (X[:, :1] > np.median(X[:, 0]))), (2, n, 3)).astype(float)
    model = LassoReadout(rng.choice([0.003, 0.03]), *LOSSES[seed % 3]).fit(X, Y)
    # The features are rounded to float32, which large weights amplify, and so does a large rate under the exp link.
    gain = np.abs(model.coef_.toarray() * scale_of(X)).sum(1) * (Y.mean((0, 1)) if model.link == "exp" else 1)
    assert (worst_violation(X, Y, model) < 0.02 + 1e-8 * gain / model.penalty).all()


def test_rough_gradients_are_close_even_for_a_neuron_that_rarely_fires(monkeypatch):
    monkeypatch.setattr(screening, "has_fast_integers", lambda device: True)
    X, _, rates = population(n=20_003, p=50, means=0.002)
    slopes = list(np.float32(rates - (np.random.default_rng(0).random(rates.shape) < 0.002)).T / len(X))
    design = Design.from_array(X, np.arange(len(X)), np.arange(0))
    features, sizes = screening.Screen(design, None).steepest(slopes, 50, rough=True)
    expected = np.take_along_axis(np.abs(slopes @ design.train.T), features, 1)
    assert np.abs(sizes - expected).max() < 0.1 * expected.max()


@pytest.mark.parametrize("penalty", [0.02, "auto"])
def test_no_fit_is_declared_optimal_on_rough_gradients(penalty, monkeypatch):
    monkeypatch.setattr(screening, "has_fast_integers", lambda device: True)
    monkeypatch.setattr(screening.torch, "_int_mm", lambda a, b: torch.zeros(len(a), b.shape[1]))
    X, Y, _ = population()
    held_out = np.arange(len(X)) >= 450
    model = LassoReadout(penalty, device="cpu").fit(X, Y, validation=held_out)
    assert worst_violation(X[~held_out], Y[:, ~held_out], model).max() < 0.02


def test_gaussian_agrees_with_scikit_learn():
    X, _, rates = population()
    y = rates[:, 0] + np.random.default_rng(1).normal(size=len(X))
    theirs = Lasso(0.05, tol=1e-10, max_iter=10**5).fit(X / scale_of(X), y)
    ours = LassoReadout(0.05).fit(X, y)
    assert ours.family_ == "gaussian"
    np.testing.assert_allclose(ours.coef_.toarray()[0] * scale_of(X), theirs.coef_, atol=2e-3)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X / scale_of(X)), atol=0.01)


def test_poisson_on_single_trials_agrees_with_statsmodels():
    X, Y, _ = population(n=300, p=20, neurons=1)
    repeat, stimulus = np.nonzero(np.isfinite(Y[..., 0]))
    design = sm.add_constant((X - X.mean(0)) / scale_of(X))
    theirs = sm.GLM(Y[repeat, stimulus, 0], design[stimulus], sm.families.Poisson()).fit_regularized(
        alpha=np.r_[0, np.full(20, 0.05)], cnvrg_tol=1e-10, maxiter=500
    )
    ours = LassoReadout(0.05, link="exp").fit(X, Y)
    np.testing.assert_allclose(ours.predict(X)[:, 0], np.exp(design @ theirs.params), rtol=0.01)


@pytest.mark.parametrize("penalty", [0.03, "auto"])
def test_a_neuron_depends_neither_on_its_company_nor_on_units(penalty):
    X, Y, rates = population(n=900)
    train, test = slice(600), slice(600, None)
    reference = r_of(LassoReadout(penalty).fit(X[train], Y[:, train]), X[test], rates[test])
    alone = r_of(LassoReadout(penalty).fit(X[train], Y[:, train, :1]), X[test], rates[test])
    assert reference.min() > 0.7
    assert abs(alone[0] - reference[0]) < 0.001
    for factor in (1e-6, 1e6):
        scaled = np.float32(X * factor)
        model = LassoReadout(penalty).fit(scaled[train], Y[:, train])
        np.testing.assert_allclose(r_of(model, scaled[test], rates[test]), reference, atol=0.001)


@pytest.mark.parametrize("link", ["elu", "exp"])
def test_one_population_may_hold_every_kind_of_neuron(link):
    X, Y, rates = population(n=8000, p=40, neurons=5, means=np.array([0.01, 1, 500, 1, 1]))
    X = np.hstack([X, X[:, :20], np.ones((len(X), 2))])
    Y[..., 3], Y[..., 4] = 0, np.nan
    model = LassoReadout(link=link).fit(X, Y)
    assert model.status_.tolist() == ["ok", "ok", "ok", "silent", "unmeasured"]
    assert model.coef_[:, 40:].nnz == 0
    prediction = model.predict(X)
    r = [np.corrcoef(prediction[:, n], rates[:, n])[0, 1] for n in range(3)]
    assert r[0] > 0.6
    assert min(r[1:]) > (0.93 if link == "elu" else 0.85)  # the true rates are linear, which exp cannot be
    np.testing.assert_allclose(prediction[:, :3].mean(0), np.nanmean(Y[..., :3], (0, 1)), rtol=0.05)
    assert (prediction[:, 3] == 0).all()
    assert np.isnan(prediction[:, 4]).all()


@pytest.mark.parametrize("penalty", [0.01, "auto"])
def test_the_number_of_threads_changes_no_weight(penalty):
    X, Y, _ = population()
    threads, weights = torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            weights.append(LassoReadout(penalty, device="cpu").fit(X, Y).coef_.toarray())
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_array_equal(*weights)


def test_validation_stimuli_choose_the_penalty_but_are_not_trained_on():
    X, Y, _ = population()
    held_out = np.arange(len(X)) >= 450
    model = LassoReadout().fit(X, Y, validation=held_out)
    assert worst_violation(X[~held_out], Y[:, ~held_out], model).max() < 0.02


@pytest.mark.parametrize("n", [203, 640])
def test_a_loose_path_chooses_as_a_closely_solved_one_does(n, monkeypatch):
    X, Y, rates = population(n=n + 300, neurons=20)
    fit = lambda: LassoReadout().fit(X[:n], Y[:, :n])  # noqa: E731
    loose = fit()
    monkeypatch.setattr(lasso, "PATH_TOLERANCE", lasso.TOLERANCE)
    monkeypatch.setattr(lasso, "PATH_ACCURACY", 0.005)
    close = fit()
    assert worst_violation(X[:n], Y[:, :n], loose).max() < 0.02
    assert np.isclose(loose.penalty_, close.penalty_).mean() >= 0.85
    assert abs(np.mean(r_of(loose, X[n:], rates[n:]) - r_of(close, X[n:], rates[n:]))) < 0.002


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(lasso, "MAX_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning):
        model = LassoReadout(0.002).fit(*population()[:2])
    assert (model.status_ == "not_converged").all()


def test_features_that_never_vary_give_the_mean():
    model = LassoReadout().fit(np.ones((20, 3)), np.arange(20.0))
    assert model.status_.tolist() == ["empty"]
    np.testing.assert_allclose(model.predict(np.ones((2, 3))), 9.5)


def test_it_works_inside_scikit_learn():
    X, _, rates = population(p=60)
    assert cross_val_score(clone(LassoReadout(0.01)), X, rates, cv=3).min() > 0.95


@pytest.mark.parametrize(
    ("settings", "X", "Y", "message"),
    [
        ({"penalty": 0}, np.eye(12), np.ones(12), "positive number"),
        ({"family": "poisson"}, np.eye(12), -np.ones(12), "zero or more"),
        ({"family": "gamma"}, np.eye(12), np.ones(12), "family must be"),
        ({}, np.eye(12), np.ones(11), "12 stimuli but Y has 11"),
        ({}, np.eye(12), np.full(12, np.inf), "infinite"),
        ({}, np.eye(12), np.arange(12) * 1e20, "change the units"),
        ({}, np.eye(12), np.arange(12) * 1e-25, "change the units"),
        ({}, np.full((12, 2), np.nan), np.ones(12), "NaN"),
    ],
)
def test_bad_input_is_refused(settings, X, Y, message):
    with pytest.raises(StriateError, match=message):
        LassoReadout(**settings).fit(X, Y)
