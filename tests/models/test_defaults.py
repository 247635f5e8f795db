"""What a study does when it is left to itself: colour, size, readout and refit."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import DEFAULTS, ONE_SPLIT, OWN_FILES, ROOT, plan_study, run_study, table
from sklearn.linear_model import Ridge

import striate
from striate import StriateError
from striate.pipeline import planning
from striate.study.load import load_study

ALEXNET = {"name": "alexnet", "weights": "random", "layers": ["conv1"]}


def runs(**settings):
    return plan_study(**DEFAULTS | settings).runs


def test_a_neuron_that_only_colour_drives_is_predicted_and_its_field_found(lab):
    rng = np.random.default_rng(0)
    redness = rng.normal(0, 25, (150, 6, 8)).repeat(5, 1).repeat(5, 2)
    np.save("images.npy", images := np.uint8(np.clip(128 + redness[..., None] * [1, -0.299 / 0.587, 0], 0, 255)))
    np.save("counts.npy", rng.poisson(np.exp(1 + redness[:, [7, 22], [32, 12]] / 40), (2, 150, 2)))
    scores = run_study(report=True, dataset=ONE_SPLIT, compare_families=True, **DEFAULTS)
    assert scores.r.min() > 0.75
    assert table("families").r[0] > table("families").r_gaussian[0]
    assert "Gaussian-process regression" in Path("results/s/report.html").read_text()

    model = striate.open_study("results/s").load("pixels")
    np.testing.assert_allclose(model.fields[["row", "column"]].to_array(), [[7, 22], [32, 12]], atol=2)
    test = np.flatnonzero(table("split").split == "test")
    np.testing.assert_allclose(model.predict(images[test]), model.fit.prediction.sel(stimulus=test), rtol=0.01)
    assert model.coef.shape == (2, 3600)
    assert run_study(dataset=ONE_SPLIT, input={"colour": False}, readout=None).r.mean() < 0.5


@pytest.mark.parametrize(
    ("images", "side", "degrees", "size", "kinds"),
    [
        (60, 140, None, 112, ("field", "blend")),
        (60, 64, None, 64, ("field", "blend")),
        (60, 20, None, 40, ("field", "blend")),
        (60, 140, 2, 70, ("field", "blend")),
        (5001, 60, None, 40, ("lasso", "lasso")),
    ],
)
def test_size_and_readout_follow_the_data(images, side, degrees, size, kinds, workdir):
    rng = np.random.default_rng(0)
    np.save("images.npy", rng.integers(0, 256, (images, side, side), np.uint8))
    np.save("counts.npy", rng.poisson(2, (images, 2)))
    vgg = {"name": "vgg16", "weights": "random", "layers": ["pool2"]}
    network, gabor = runs(dataset=OWN_FILES | {"degrees": degrees}, models=[vgg, "gabor"])
    assert (network.source.size, gabor.source.size) == (size, 40)
    assert (network.readout.kind, gabor.readout.kind) == kinds
    assert network.readout.refit


def test_the_gabor_models_blend_is_the_mean_of_two_readouts_and_predicts_as_it_was_scored(lab):
    models = [{"name": "gabor", "label": kind, "readout": kind} for kind in ("field", "lasso")]
    run_study(dataset=ONE_SPLIT, models=["gabor", *models], readout=None)
    blend, field, lasso = map(striate.open_study("results/s").load, ("gabor", "field", "lasso"))
    np.testing.assert_allclose(2 * blend.coef.toarray(), (field.coef + lasso.coef).toarray(), atol=1e-5)
    test = np.flatnonzero(table("split").split == "test")
    np.testing.assert_allclose(blend.predict(lab[0][test]), blend.fit.prediction.sel(stimulus=test), rtol=0.01)


@pytest.mark.parametrize(
    ("study", "own", "expected"),
    [
        ({"penalty": "auto"}, None, ("pixels", "lasso", True)),
        ({"family": "gaussian"}, None, ("pixels", "lasso", True)),
        ({"refit": False}, None, ("pixels", "field", False)),
        (None, {"penalty": 0.1}, ("pixels", "lasso", True)),
        (None, "field", ("pixels_field", "field", True)),
        ("ridge", {"penalty": 0.1}, ("pixels", "ridge", True)),
        ("field", {"penalty": 0.1}, ("pixels_lasso", "lasso", True)),
        ({"penalty": 0.03, "refit": False}, "ridge", ("pixels_ridge", "ridge", False)),
        ({"penalty": 0.03, "solver": "adam"}, None, ("pixels", "lasso", False)),
        ("factorised", None, ("pixels", "factorised", False)),
    ],
)
def test_a_readout_is_what_was_asked_for(study, own, expected, lab):
    (run,) = runs(readout=study, models=[{"name": "pixels", "readout": own}])
    assert (run.model, run.readout.kind, run.readout.refit) == expected


def test_a_model_beside_itself_with_the_lasso_and_one_with_no_map(lab):
    np.savez("f.npz", vector=lab[0][:, 0])
    found = runs(models=["pixels", {"name": "pixels", "readout": "lasso"}, {"name": "f", "features": "f.npz"}])
    assert {run.model: run.readout.kind for run in found} == {"pixels": "field", "pixels_lasso": "lasso", "f": "lasso"}


@pytest.mark.parametrize("readout", [{"kind": "field", "penalty": 1}, {"kind": "factorised", "refit": True}])
def test_a_setting_that_would_be_ignored_is_refused(readout, lab):
    with pytest.raises(StriateError, match="does not apply to this readout"):
        runs(readout=readout)


@pytest.mark.parametrize("study", ["config.yaml", "resources/studies/rehearsal.yaml", "resources/studies/ladder.yaml"])
def test_the_published_studies_keep_their_settings(study, workdir):
    found = planning.plan_study(load_study([ROOT / study], {"models": [ALEXNET]})).runs
    assert {(run.source.size, run.readout.kind, run.readout.refit) for run in found} == {(40, "lasso", False)}


@pytest.mark.parametrize("dataset", [ONE_SPLIT, OWN_FILES], ids=["one split", "folds"])
def test_a_refit_learns_from_validation_images_but_leaves_their_scores(dataset, lab):
    np.savez("f.npz", cells=(cells := lab[0][:, ::4, ::4, None].astype(float)))
    np.save("counts.npy", counts := lab[1][0])
    features = {"path": "f.npz", "axes": ["image", "y", "x", "feature"]}
    readouts = {"field": {}, "lasso": {}, "ridge": {"penalty": 0.5}}
    models = [
        {"name": f"{kind}_{refit}", "label": f"{kind}_{refit}", "features": features}
        | {"readout": {"kind": kind, "refit": refit, **more}}
        for kind, more in readouts.items()
        for refit in (False, True)
    ]
    scores = run_study(dataset=dataset, models=models).set_index("model")
    for kind in readouts:
        before, after = scores.loc[f"{kind}_False"], scores.loc[f"{kind}_True"]
        np.testing.assert_allclose(before.r_validation, after.r_validation, atol=2e-3)
        assert np.abs(before.r.to_numpy() - after.r.to_numpy()).max() > 1e-3

    split, X = table("split"), cells.reshape(150, -1)
    is_test = (split.fold == 0 if "fold" in split else split.split == "test").to_numpy()
    variance = (X if "fold" in split else X[~is_test]).var(0)
    X = X / np.sqrt(variance + 0.1 * variance.mean())
    theirs = Ridge(0.5 * (~is_test).sum()).fit(X[~is_test], counts[~is_test]).predict(X[is_test])
    ours = xr.open_zarr("results/s/fits/ridge_True/precomputed/cells.zarr", chunks=None).prediction
    np.testing.assert_allclose(ours.sel(stimulus=np.flatnonzero(is_test)), theirs, atol=0.01)
