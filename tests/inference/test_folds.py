"""Cross-validation: nothing leaks, noise scores zero, and too few images are called so."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from calibrate_folds import InMemory, calibrate
from helpers import ONE_SPLIT, OWN_FILES, fit_predicting, run_study, score, table
from sklearn.linear_model import Ridge
from statsmodels.stats.multitest import multipletests

from striate import StriateError, open_study
from striate.compute import torch_device
from striate.features.source import VARIANCE_FLOOR
from striate.inference.enough import against_chance, to_settle
from striate.inference.significance import holm
from striate.readouts.fit import SplitRecording, StoredLayer
from striate.recordings.cohorts import folds_of
from striate.recordings.recording import Recording
from striate.recordings.store import describe
from striate.scoring.bootstrap import Estimate
from striate.scoring.scores import Scorer
from striate.study.dataset import Dataset, Split
from striate.study.models import Readout

PIXELS = [{"name": "pixels", "sizes": [7]}]


def recording_of(trials, split=None, notes=None, **labels):
    images = np.random.default_rng(0).random((trials.shape[1], 8, 8))
    return describe(Recording(images, trials, "", labels, notes=notes or {}), Dataset.model_construct(split=split))


def fit(recording, features, readout):
    layer = InMemory(np.float32(features.reshape(len(features), -1)))
    layer.shape = features.shape[1:]
    return StoredLayer(layer, torch_device("cpu")).fit(SplitRecording(recording), readout)


@pytest.mark.slow
def test_cross_validated_intervals_and_tests_keep_their_promises():
    """A short run of benchmarks/calibrate_folds.py, with the same seeds."""
    rates = calibrate(50, 150, refit=True)
    assert rates.filter(like="covers").min() >= 0.92
    assert rates.filter(like="rejects").max() <= 0.07
    assert rates["finds the signal"] > 0.9
    assert rates["narrower by"] >= 1 / 3


def test_every_image_is_tested_once_and_families_stay_whole():
    families = np.random.default_rng(0).integers(0, 60, 200)
    recording = recording_of(np.ones((1, 200, 1)), family=families)
    folds = folds_of(recording)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(200))
    for fold in folds:
        assert sorted(np.concatenate(fold)) == list(range(200))
        assert sum(len(set(families[rows])) for rows in fold) == len(set(families))
        assert [len(rows) for rows in fold] == pytest.approx([128, 32, 40], abs=8)


@pytest.mark.parametrize(
    ("images", "split", "folds"),
    [(1499, None, 5), (1500, None, 1), (1500, Split(folds=3), 3), (200, Split(test=0.2), 1), (200, Split(seed=3), 5)],
)
def test_folds_are_the_default_for_few_images_unless_a_split_is_given(images, split, folds):
    assert len(folds_of(recording_of(np.ones((1, images, 1)), split))) == folds


@pytest.mark.parametrize(("size", "folds"), [(5, 1), (10, 5)])
def test_large_families_leave_too_few_for_one_split(size, folds):
    assert len(folds_of(recording_of(np.ones((1, 2000, 1)), family=np.arange(2000) // size))) == folds


def test_too_many_folds_are_refused():
    with pytest.raises(StriateError, match="too few images for 20 folds"):
        recording_of(np.ones((1, 50, 1)), Split(folds=20))


@pytest.mark.parametrize("kind", ["field", "lasso", "ridge", pytest.param("factorised", marks=pytest.mark.slow)])
def test_scrambling_a_fold_changes_none_of_its_predictions(kind):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 5, 5, 4))
    trials = rng.poisson(np.exp(features[:, 2, 2, :3]), (2, 80, 3)).astype(float)
    readout = Readout(kind=kind, refit=kind != "factorised" or None)
    before = fit(recording := recording_of(trials), features, readout).prediction.values
    own = folds_of(recording)[2].test
    trials[:, own] = 3 * trials[:, rng.permutation(own)]
    after = fit(recording_of(trials), features, readout).prediction.values
    np.testing.assert_array_equal(before[own], after[own])
    assert not np.allclose(np.delete(before, own, 0), np.delete(after, own, 0))


def test_scrambling_a_fold_changes_neither_its_choice_of_layer_nor_its_cores(lab):
    rng = np.random.default_rng(0)
    np.savez("f.npz", **{f"l{n}": lab[0][:, ::4, ::4] + rng.normal(0, 60, (150, 6, 7)) for n in range(5)})
    core = {"width": 4, "epochs": 1, "members": 1}
    models = [{"name": "f", "features": "f.npz"}, {"name": "ladder", "stages": [1], "core": core, "sizes": [20]}]

    def of_each_fold():
        run_study(models=models)
        (rung,) = Path("results/s/fits/ladder").glob("*/*.zarr")
        picks = table("best").set_index("model").layer_by_fold["f"].split(", ")
        return picks, xr.open_zarr(rung, chunks=None).prediction.values

    (picks, predictions), own = of_each_fold(), np.flatnonzero(table("split").fold == 3)
    counts = lab[1].copy()
    counts[:, own] = counts[:, rng.permutation(own)]
    np.save("counts.npy", counts)
    later_picks, later = of_each_fold()
    assert picks[3] == later_picks[3]
    assert picks != later_picks
    np.testing.assert_array_equal(predictions[own], later[own])


@pytest.mark.parametrize("width", [10, 300])
def test_ridge_in_folds_equals_scikit_learns(width):
    rng = np.random.default_rng(0)
    features = rng.normal(2, 3, (100, width))
    responses = features[:, :4] + rng.normal(size=(100, 4))
    ours = fit(recording := recording_of(responses[None]), features, Readout(kind="ridge", penalty=0.5))
    scaled = features / np.sqrt(features.var(0) + VARIANCE_FLOOR * features.var(0).mean())
    on_all = []
    for fold in folds_of(recording):
        on_all.append(Ridge(0.5 * len(fold.train)).fit(scaled[fold.train], responses[fold.train]).predict(scaled))
        np.testing.assert_allclose(ours.prediction[fold.test], on_all[-1][fold.test], atol=2e-3)
        np.testing.assert_allclose(ours.validation_prediction[fold.validation], on_all[-1][fold.validation], atol=2e-3)
    stored = features @ ours.weight.values.reshape(4, -1).T + ours.intercept.values
    np.testing.assert_allclose(stored, np.mean(on_all, 0), atol=2e-3)


def test_noise_scores_zero_where_pooling_the_folds_would_score_below():
    rng = np.random.default_rng(0)
    recording = recording_of(trials := rng.normal(size=(1, 50, 1000)))
    fitted = fit(recording, rng.normal(size=(50, 200)), Readout(kind="ridge", penalty=1e3))
    scores, _ = score(Scorer(recording), fitted)
    assert pd.DataFrame(fitted.prediction.values).corrwith(pd.DataFrame(trials[0])).mean() < -0.15
    assert scores.r.mean() == pytest.approx(0, abs=0.02)
    assert (scores.p_chance < 0.05).mean() < 0.07


def test_the_true_rates_score_as_they_should_in_folds_of_ten_images():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(50, 2000))
    recording = recording_of(signal + 1.5 * rng.normal(size=(4, 50, 2000)))
    _, population = score(Scorer(recording), fit_predicting(recording, signal))
    expected = {"r": 0.8, "r_sensorium": 3.25**-0.5, "ccnorm": 1, "feve": 1, "r2_er": 1}
    assert {name: population[name][0] for name in expected} == pytest.approx(expected, abs=0.03)


def test_the_choice_among_many_useless_layers_is_not_flattered(workdir):
    rng = np.random.default_rng(0)
    np.save("images.npy", rng.random((100, 8, 8)))
    np.save("counts.npy", rng.normal(size=(100, 1)) + 0.3 * rng.normal(size=(100, 4)))
    np.savez("f.npz", **{f"l{n}": rng.normal(size=(100, 3)) for n in range(30)})
    scores = run_study(models=[{"name": "f", "features": "f.npz"}], readout="ridge")
    best, own = table("best").iloc[0], table("layers").query("best").iloc[0]
    assert best.r < own.r - 0.05
    assert scores.r_chosen.mean() == pytest.approx(best.r, abs=1e-6)
    assert table("findings").set_index("question").outcome["chance"] != "above chance"


def test_choosing_neurons_by_reliability_ignores_the_test_images():
    rng = np.random.default_rng(0)
    trials = rng.normal(size=(3, 100, 400)) + rng.normal(size=(100, 400)) * (np.arange(400) < 20)
    recording = recording_of(trials, notes={"min_reliability": 0.1})
    neurons = Scorer(recording).neurons
    assert neurons.scored[:20].all()
    assert set(neurons.flag[20:]) == {"ok", "low_reliability"}
    # Noise that passes by luck is still noise on the images that it is then tested on.
    (cohort,) = Scorer(recording).cohorts
    lucky = cohort.test.trials[..., 20:]
    assert np.nanmean(lucky[0] * lucky[1] + lucky[0] * lucky[2] + lucky[1] * lucky[2]) / 3 == pytest.approx(0, abs=0.02)
    own = folds_of(recording)[0].test
    trials[:, own] = trials[:1, own]
    (changed,) = Scorer(recording_of(trials, notes={"min_reliability": 0.1})).cohorts
    np.testing.assert_array_equal(changed.kept[0], cohort.kept[0])


def test_fifty_images_find_a_strong_signal_and_are_called_too_few_for_a_weak_one(lab):
    images, rng = lab[0][:50], np.random.default_rng(1)
    np.save("images.npy", images)
    np.save("counts.npy", rng.poisson(0.2 + 8 * (images[:, 13, 14, None] / 255) ** 2, (4, 50, 8)))
    run_study(models=PIXELS)
    assert table("findings").outcome.tolist() == ["best", "above chance"]
    np.save("counts.npy", rng.poisson(5 + 0.5 * images[:, 13, 14, None] / 255, (4, 50, 8)))
    run_study(report=True, models=PIXELS)
    assert table("findings").outcome.tolist() == ["best", "too few images"]
    assert "too few images (50)" in Path("results/s/report.html").read_text()
    assert open_study("results/s").load("pixels").predict(images).shape == (50, 8)


def test_one_split_has_no_fold_columns(lab):
    assert "r_chosen" not in run_study(dataset=ONE_SPLIT, models=PIXELS)
    assert "fold" not in table("split")
    run_study(dataset=OWN_FILES, models=PIXELS)
    assert table("split").fold.value_counts().tolist() == [30] * 5


def test_the_images_that_would_do_follow_from_the_standard_error():
    def estimate(value, se):
        return Estimate(np.r_[value, se * np.resize([-1, 1], 10_000)], 1000)

    assert "About 620 would show an r of 0.10" in against_chance(estimate(0.1, 0.1), 101, 64)[1]
    assert against_chance(estimate(0, 0.02), 1000, 640)[0] == "at chance"
    assert against_chance(estimate(0, 0.02), 50, 32)[0] == "too few images"
    assert "at least about 790" in to_settle(estimate(0.05, 0.05), estimate(0.05, 0.04), 0.01, 100)
    assert "more sessions or neurons" in to_settle(estimate(0.05, 0.05), estimate(0.05, 0.005), 0.01, 100)


def test_holms_correction_equals_statsmodels():
    p = np.random.default_rng(0).random(30).round(2) ** 3
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])
