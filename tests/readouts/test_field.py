"""The field readout, against a Gaussian process written out in full, and against planted fields."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.base import clone

from striate import FieldReadout, RidgeReadout, StriateError
from striate.fields import search
from striate.fields.maps import Maps
from striate.fields.process import MISFIT, PENALTIES, Lesson, Observed, posterior
from striate.readouts import field


def flat(maps):
    return maps.reshape(len(maps), -1)


def correlations(first, second):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)])


def planted(shape, centres, size, images, seed=0):
    """White maps, and neurons of unit variance that each weigh their channels alike under a Gaussian envelope."""
    rng, (rows, columns) = np.random.default_rng(seed), np.indices(shape[:2])
    maps = rng.normal(size=(images, *shape))
    envelopes = [np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * size**2)) for y, x in centres]
    drive = np.einsum("iyxc,nyx,nc->in", maps, envelopes, rng.normal(size=(len(centres), shape[2])))
    return maps, drive / drive.std(0), rng


def direct(kernel, response, noise):
    """A Gaussian process with a flat prior on its mean, learning from the first images: its log marginal likelihood
    at the best overall scale, and its posterior mean for all."""
    count = len(response)
    covariance, ones = kernel[:count, :count] + np.diag(noise), np.ones(count)
    inverse = np.linalg.inv(covariance)
    mean = ones @ inverse @ response / inverse.sum()
    misfit = (response - mean) @ inverse @ (response - mean)
    likelihood = -((count - 1) * np.log(misfit) + np.linalg.slogdet(covariance)[1] + np.log(inverse.sum())) / 2
    return likelihood, mean + kernel[:, :count] @ inverse @ (response - mean)


@pytest.mark.parametrize("width", [8, 200])
def test_evidence_and_left_out_predictions_are_those_of_a_direct_process(width):
    rng = np.random.default_rng(0)
    features = np.float32(rng.normal(1, 1, (60, width)))
    trials = 5 + features[:, :4].sum(1, keepdims=True) + rng.normal(0, 2, (3, 60, 1))
    trials[1:, ::3] = trials[2, ::2] = np.nan
    observed, kernel = Observed.from_trials(trials), features.astype(float) @ features.T
    response, noise = np.nanmean(trials, 0)[:, 0], MISFIT + 1 / np.isfinite(trials).sum(0)[:, 0]
    is_kernel = width > 60
    lesson = Lesson(observed)
    ours = lesson.evidence(lesson.spectrum(np.float32(kernel) if is_kernel else features, is_kernel), np.array([0]))

    penalty, constant = ours.penalty[0], direct(0 * kernel, response, noise)[0]
    assert ours.gain[0] == pytest.approx(direct(kernel, response, penalty * noise)[0] - constant, abs=1e-2)
    others = [direct(kernel, response, factor * penalty * noise)[0] - constant for factor in (0.7, 1.4)]
    assert max(others) < ours.gain[0] + 1e-2
    orders = [np.r_[np.delete(np.arange(60), image), image] for image in range(60)]
    left_out = [direct(kernel[np.ix_(o, o)], response[o[:-1]], penalty * noise[o[:-1]])[1][-1] for o in orders]
    np.testing.assert_allclose(ours.left_out[:, 0] + observed.mean_of(observed.response), left_out, atol=1e-2)


def test_the_posterior_is_exact_when_each_neuron_has_trials_of_its_own():
    rng = np.random.default_rng(0)
    features = rng.normal(1, 1, (50, 30))
    trials = features[:, :3] + rng.normal(size=(4, 50, 3))
    trials[rng.random(trials.shape) < 0.6] = np.nan
    observed, kernel = Observed.from_trials(trials), features @ features.T
    dual, converged = posterior(np.float32(kernel).dot, observed, np.full(3, 10.0))
    ours = kernel @ dual + observed.mean_of(observed.response - kernel @ dual)
    assert converged.all()
    for neuron, counts in enumerate(np.isfinite(trials).sum(0).T):
        seen, order = np.flatnonzero(counts), np.argsort(counts == 0, kind="stable")
        response, noise = np.nanmean(trials[:, seen, neuron], 0), 10 * (MISFIT + 1 / counts[seen])
        np.testing.assert_allclose(
            ours[order, neuron], direct(kernel[np.ix_(order, order)], response, noise)[1], atol=0.01
        )


def test_the_whole_readout_agrees_with_a_direct_mixture_of_processes():
    maps, drive, rng = planted((5, 6, 3), [(1, 4), (3, 1)], 1.2, 200)
    responses, train = (drive + rng.normal(0, 0.7, drive.shape))[:120], np.arange(120)
    ours = FieldReadout((5, 6, 3)).fit(flat(maps)[train], responses).predict(flat(maps))

    own = Maps([flat(maps)[train]], (120, 90), [(5, 6)], train)
    (mixture,) = search.find_fields(own, Observed.from_trials(responses[None]), [train], map)
    variance = maps[train].var(0).mean((0, 1))
    values = ((maps - maps[train].mean(0)) / np.sqrt(variance + 0.1 * variance.mean())).reshape(200, 30, 3)
    places = (np.indices((5, 6)).reshape(2, -1).T - [2, 2.5]) / 6
    for neuron, response in enumerate(responses.T):
        fits = []
        for each in (each for each, share in mixture.shares.items() if share[neuron]):
            envelope = np.exp(-((places / each.size - [each.row, each.column]) ** 2).sum(1) / 2)
            smooth = np.exp(-((places[:, None] - places) ** 2).sum(2) / (2 * each.smoothness**2))
            kernel = np.einsum("ipc,pq,jqc->ij", values, np.outer(envelope, envelope) * smooth, values, optimize=True)
            noises = PENALTIES[:, None] * kernel.diagonal()[train].mean() * np.ones(120)
            fits.append(max((direct(kernel, response, noise) for noise in noises), key=lambda fit: fit[0]))
        likelihoods, predictions = map(np.array, zip(*fits, strict=True))
        shares = np.exp((likelihoods - likelihoods.max()) / search.TEMPERATURE)
        theirs = shares @ predictions / shares.sum()
        assert np.std(ours[:, neuron] - theirs) < 0.1 * theirs.std()


@pytest.mark.parametrize(("shape", "size"), [((7, 7, 8), 0.7), ((9, 26, 4), 1.5), ((30, 17, 2), 0.3), ((8, 8, 96), 1)])
def test_planted_fields_are_found_within_one_cell(shape, size):
    centres = np.array([(0, 0), (1, 1), (0.5, 0.5), (0.2, 0.85), (0.7, 0.1)]) * (np.array(shape[:2]) - 1)
    maps, drive, rng = planted(shape, centres := centres.round(), size, 450)
    readout = FieldReadout(shape).fit(flat(maps)[:300], (drive + rng.normal(0, 0.7, drive.shape))[:300])
    assert np.linalg.norm(readout.centre_ - centres, axis=1).max() < 1
    assert correlations(readout.predict(flat(maps)[300:]), drive[300:]).min() > (0.85 if shape[2] < 10 else 0.6)


def test_it_finds_its_own_sizes_and_beats_ridge():
    maps, small, rng = planted((16, 16, 4), [(4, 11)], 0.7, 400)
    drive = np.c_[small, planted((16, 16, 4), [(8, 7)], 4, 400)[1]]
    X, Y = flat(maps), drive + rng.normal(0, 0.7, drive.shape)
    ours, ridge = (each.fit(X[:250], Y[:250]) for each in (FieldReadout((16, 16, 4)), RidgeReadout()))
    assert ours.size_[0] < 1 < 2 < ours.size_[1]
    assert (
        correlations(ours.predict(X[250:]), drive[250:]) > correlations(ridge.predict(X[250:]), drive[250:]) + 0.3
    ).all()


def test_a_rough_field_on_white_pixels_is_found():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((20, 20))
    pixels = rng.normal(size=(700, 400))
    drive = pixels @ (np.cos(1.5 * columns) * np.exp(-((rows - 6) ** 2 + (columns - 13) ** 2) / 8)).reshape(-1, 1)
    readout = FieldReadout((20, 20, 1)).fit(pixels[:500], (drive + rng.normal(0, drive.std(), drive.shape))[:500])
    assert correlations(readout.predict(pixels[500:]), drive[500:]) > 0.9


def test_counts_with_missing_trials_give_positive_rates_on_the_right_scale():
    maps, drive, rng = planted((6, 8, 4), [(1, 2), (4, 6), (2, 2), (0, 0), (0, 0)], 1, 500)
    rates = np.array([0.3, 8, 2, 0, 1]) * np.maximum(1 + drive, 0)
    counts = rng.poisson(rates, (3, *rates.shape)).astype(float)
    counts[rng.random(counts.shape) < 0.3] = counts[:, 100:, 2] = counts[..., 4] = np.nan
    readout = FieldReadout((6, 8, 4)).fit(flat(maps)[:350], counts[:, :350])
    predicted, truth = readout.predict(flat(maps)[350:]), rates[350:, :3]
    assert readout.family_ == "poisson"
    assert readout.status_.tolist() == ["ok", "ok", "ok", "silent", "unmeasured"]
    assert predicted[:, :3].min() > 0
    assert correlations(predicted[:, :3], truth).min() > 0.8
    np.testing.assert_allclose(predicted[:, :3].mean(0), truth.mean(0), rtol=0.2)
    assert not predicted[:, 3].any()
    assert np.isnan(predicted[:, 4]).all()


def test_units_and_other_neurons_do_not_matter():
    maps, drive, rng = planted((5, 5, 4), [(1, 2), (3, 3)], 1, 150)
    X, Y = flat(maps), drive + rng.normal(size=drive.shape)
    readout = FieldReadout((5, 5, 4)).fit(X, Y)
    other = clone(readout).fit(1e-6 * X + 3, 1e8 * Y[:, 0]).predict(1e-6 * X + 3)
    np.testing.assert_allclose(other / 1e8, readout.predict(X)[:, 0], atol=0.02)
    np.testing.assert_allclose(readout.coef_ @ X.T + readout.intercept_[:, None], readout.predict(X).T, atol=1e-6)


def test_features_with_no_map_or_no_variance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 40))
    drive = X @ rng.normal(size=(40, 2))
    assert (
        correlations(
            FieldReadout().fit(X[:200], drive[:200] + rng.normal(size=(200, 2))).predict(X[200:]), drive[200:]
        ).min()
        > 0.98
    )
    blank = FieldReadout((2, 4, 5)).fit(np.ones_like(X), drive)
    assert blank.status_.tolist() == ["empty"] * 2
    np.testing.assert_allclose(blank.predict(X), np.tile(drive.mean(0), (300, 1)))
    assert FieldReadout().fit(X[::-1, ::-1], np.full(300, np.nan)).status_.tolist() == ["unmeasured"]
    with pytest.raises(StriateError, match="40 features, which is not"):
        FieldReadout((3, 3, 3)).fit(X, drive)


def test_images_beyond_those_that_the_search_sees_are_still_learnt_from(monkeypatch):
    monkeypatch.setattr(search, "MOST_IMAGES", 100)
    monkeypatch.setattr(field, "MOST_FOR_A_KERNEL", 200)
    monkeypatch.setattr(field, "NEURONS_AT_ONCE", 2)
    maps, drive, rng = planted((6, 6, 6), [(1, 1), (4, 2), (3, 5)], 1, 1700)
    X, Y = flat(gaussian_filter(maps, 0.3, axes=(1, 2))), drive + rng.normal(0, 1, drive.shape)
    few, many = (
        correlations(FieldReadout((6, 6, 6)).fit(X[:n], Y[:n]).predict(X[1500:]), drive[1500:]) for n in (100, 1500)
    )
    assert many.min() > 0.95 > few.max()
