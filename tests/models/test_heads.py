"""`adapt: true`, and the combination of layers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ONE_SPLIT, OWN_FILES, plan_study, run_study, table

import striate
from striate import StriateError

CODE = """
import torch

def build():
    layer = torch.nn.Conv2d(1, 4, 2, 2, bias=False)
    layer.weight.data = torch.eye(4).view(4, 1, 2, 2)
    return torch.nn.Sequential(layer)
"""
LINEAR = {"name": "linear", "factory": "net.py:build", "normalise": "zscore", "sizes": [6], "adapt": True}


@pytest.fixture
def sessions(workdir):
    """Two sessions that saw the same images. Their neurons follow a patch's absolute contrast, which no linear
    readout can. Only the first says which images are for testing."""
    rng = np.random.default_rng(0)
    Path("net.py").write_text(CODE)
    np.save("images.npy", images := rng.normal(size=(500, 6, 6)))
    for name in "ab":
        places = rng.integers(3, size=(2, 6)) * 2
        drive = np.abs(images[:, places[0], places[1]] - images[:, places[0] + 1, places[1]])
        np.save(f"{name}.npy", drive + rng.normal(0, 0.3, drive.shape))
    pd.DataFrame({"image": range(500), "split": np.repeat(["train", "validation", "test"], [320, 80, 100])}).to_csv(
        "split.csv", index=False
    )
    first, second = ({"name": name, "responses": f"{name}.npy", "stimuli": "images.npy"} for name in "ab")
    return {"sessions": [first | {"stimulus_info": "split.csv"}, second]}


def head():
    return xr.open_zarr("results/s/fits/linear/adapted-6px/head.zarr", chunks=None).load()


def shuffle(file, rows):
    responses = np.load(file)
    responses[rows] = np.random.default_rng(0).permutation(responses[rows])
    np.save(file, responses)


def test_a_head_learns_what_the_layer_lacks_and_sees_no_held_out_image_through_any_session(sessions):
    run_study(report=True, dataset=sessions, models=[LINEAR], readout=None)
    r, first = table("layers").set_index("variant").r, head()
    assert r["adapted"] > 0.75 > 0.2 > r["pretrained"]
    assert table("findings").set_index("question").layer["best"] == "head"
    assert "A head of 4 small networks" in Path("results/s/report.html").read_text()
    predicted = striate.open_study("results/s").load("linear").predict(np.load("images.npy")[400:])
    np.testing.assert_allclose(predicted, first.prediction.sel(stimulus=range(400, 500)), atol=1e-3)

    shuffle("b.npy", slice(400, 500))
    run_study(dataset=sessions, models=[LINEAR], readout=None)
    np.testing.assert_array_equal(head().prediction, first.prediction)
    shuffle("b.npy", slice(320, 400))
    run_study(dataset=sessions, models=[LINEAR], readout=None)
    same = (head().prediction == first.prediction).all("neuron")
    assert same.sel(stimulus=range(320, 400)).all()
    assert not same.sel(stimulus=range(400, 500)).any()


@pytest.mark.slow
def test_each_fold_has_a_head_that_never_saw_its_images(sessions):
    del sessions["sessions"][0]["stimulus_info"]
    settings = {"dataset": sessions | {"split": {"folds": 2}}, "models": [LINEAR], "readout": None}
    run_study(**settings)
    first, own = head().prediction.values, np.flatnonzero(table("split").fold == 1)
    predicted = striate.open_study("results/s").load("linear").predict(np.load("images.npy"))
    assert np.corrcoef(predicted.values.ravel(), first.ravel())[0, 1] > 0.9
    shuffle("b.npy", own)
    run_study(**settings)
    np.testing.assert_array_equal(head().prediction.values[own], first[own])
    assert not np.allclose(head().prediction.values, first)


def test_a_head_is_one_further_layer_and_is_not_audited(lab):
    network = {"name": "alexnet", "weights": "random", "layers": ["conv1", "conv2"], "adapt": True}
    runs = plan_study(models=[network], seeds=2).runs
    assert [(run.source.variant, len(run.layers), bool(run.audit)) for run in runs] == [
        ("random", 2, True),
        ("random", 2, False),
        ("adapted", 1, False),
    ]
    with pytest.raises(StriateError, match='"adapt" does not apply to gabor'):
        plan_study(models=[{"name": "gabor", "adapt": True}])


@pytest.mark.parametrize("dataset", [ONE_SPLIT, OWN_FILES], ids=["one split", "folds"])
def test_the_combination_finds_two_models_errors_to_cancel_and_ignores_a_third(dataset, workdir):
    rng = np.random.default_rng(0)
    np.save("images.npy", rng.normal(size=(400, 4, 4)))
    signal = rng.normal(size=(400, 6))
    np.save("counts.npy", responses := signal + rng.normal(0, 0.3, signal.shape))
    for name, share in {"a": 1, "b": 1, "noise": 0}.items():
        np.savez(f"{name}.npz", only=share * signal + rng.normal(size=signal.shape))
    settings = {"dataset": dataset, "models": [{"name": n, "features": f"{n}.npz"} for n in ("a", "b", "noise")]}
    run_study(**settings)
    combined, weights = table("combined").iloc[0], table("combined_layers")
    # Each alone can reach 0.68, and their mean 0.78.
    assert (combined.r, combined.gain) == pytest.approx((0.78, 0.1), abs=0.04)
    assert combined.outcome == "higher"
    assert table("combined_neurons").r.mean() == pytest.approx(combined.r)
    assert weights.groupby("fold").weight.sum().to_numpy() == pytest.approx(1)
    assert weights.weight[weights.model == "noise"].sum() < 0.05 * weights.weight.sum()
    assert set(table("layers").model) == {"a", "b", "noise"}

    split = table("split")
    shuffle("counts.npy", np.flatnonzero(split.fold == 0 if "fold" in split else split.split == "test"))
    assert not np.array_equal(np.load("counts.npy"), responses)
    run_study(**settings)
    pd.testing.assert_frame_equal(table("combined_layers").query("fold == 0"), weights.query("fold == 0"))


def test_a_study_predicts_new_images_by_its_combination(lab):
    run_study(dataset=ONE_SPLIT, models=[{"name": "pixels", "sizes": [5, 14]}])
    test = np.flatnonzero(table("split").split == "test")
    predicted, observed = striate.open_study("results/s").predict(lab[0][test]).values, np.nanmean(lab[1], 0)[test]
    r = [np.corrcoef(*pair)[0, 1] for pair in zip(predicted.T, observed.T, strict=True)]
    np.testing.assert_allclose(r, table("combined_neurons").r, atol=1e-3)
