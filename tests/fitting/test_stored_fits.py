"""Results survive damage, upgrades, new recordings and being moved."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ONE_SPLIT, OWN_FILES, due, fit_times, refitted, run_study, table, workflow, write_study
from safetensors.torch import save_file

import striate
from striate import StriateError, fingerprints
from striate.pipeline import launch

FIT = Path("results/s/fits/pixels/base-40px/pixels.zarr")
MODELS = ["pixels", {"name": "pixels", "label": "coarse", "sizes": [7]}]


def truncate(path):
    path.write_bytes(path.read_bytes()[:20])


def flip_a_bit(path):
    values = bytearray(path.read_bytes())
    values[-9] ^= 1
    path.write_bytes(values)


def test_a_damaged_fit_is_refitted_with_a_line_saying_so(lab):
    expected = run_study(models=MODELS)
    for file, harm in [("prediction/0.0", Path.unlink), ("weight/0", flip_a_bit), (".zattrs", truncate)]:
        before = fit_times()
        harm(FIT / file)
        with pytest.raises(StriateError, match="damaged"):
            striate.open_study("results/s").load("pixels")
        assert f'Damaged, and so due to be made again: "{FIT}"' in workflow("statistics")
        assert refitted(before) == {"pixels/base-40px/pixels.zarr"}
        pd.testing.assert_frame_equal(table("scores"), expected)


def test_damage_that_leaves_size_and_time_alone_is_never_scored(lab):
    run_study()
    chunk = FIT / "prediction/0.0"
    written = chunk.stat().st_mtime_ns
    flip_a_bit(chunk)
    os.utime(chunk, ns=(written, written))
    with pytest.raises(StriateError, match="damaged"):
        workflow("statistics", "--forcerun", "score")


def test_any_other_damaged_result_is_made_again_and_refits_nothing(lab):
    run_study()
    expected, before = table("findings"), fit_times()
    for file, harm in [
        ("recording.zarr/trials/0.0.0", Path.unlink),
        ("stimuli/40px.zarr/.zmetadata", truncate),
        ("resamples/pixels.zarr/resampled/0.0", Path.unlink),
        ("tables/models/pixels.csv", truncate),
        ("recording.zarr/.zattrs", lambda path: path.write_text("{}")),
        ("fits/pixels/runs.json", Path.unlink),
    ]:
        harm(Path("results/s", file))
        assert "Nothing to be done" not in workflow("statistics")
        pd.testing.assert_frame_equal(table("findings"), expected)
    assert not refitted(before)
    assert not Path("results/s/superseded").exists()


def test_a_setting_is_noticed_though_snakemakes_records_are_lost(lab):
    run_study()
    before = fit_times()
    shutil.rmtree(".snakemake")
    run_study()
    assert not refitted(before)
    shutil.rmtree(".snakemake")
    assert set(run_study(readout={"penalty": 0.5}).penalty) == {0.5}


def test_a_fit_that_is_newer_than_its_scores_is_not_loaded(lab):
    run_study(dataset=ONE_SPLIT)
    write_study(dataset=ONE_SPLIT, readout={"link": "exp", "refit": False})
    workflow("--until", "fit")
    with pytest.raises(StriateError, match="other settings since it was scored"):
        striate.open_study("results/s").load("pixels")
    workflow("statistics")
    model = striate.open_study("results/s").load("pixels")
    np.testing.assert_allclose(model.predict(lab[0][model.fit.stimulus]), model.fit.prediction, rtol=0.01)


def test_code_that_changes_during_a_run_is_recorded_as_each_job_found_it(lab, edit, monkeypatch):
    def change_the_solver(*_):
        file = fingerprints.PACKAGE / "readouts/lasso.py"
        file.write_text(file.read_text() + "CHANGED = 1\n")

    monkeypatch.setattr(launch, "keep_fits_of_other_code", change_the_solver)  # which runs between plan and jobs
    run_study()
    assert not due("statistics")
    edit("readouts/lasso.py", "CHANGED = 1\n", "")
    assert "fit" in due("statistics")


def test_a_recording_that_fails_to_import_loses_nothing_and_stays_due(lab):
    run_study()
    expected = striate.open_study("results/s").load("pixels").predict(lab[0])
    np.save("blank.npy", lab[0] * 0)
    shutil.copystat("counts.npy", "blank.npy")
    for _ in range(2):
        with pytest.raises(StriateError, match="identical"):
            run_study(dataset=OWN_FILES | {"stimuli": "blank.npy"})
    assert striate.open_study("results/s").load("pixels").predict(lab[0]).equals(expected)


def test_each_earlier_recording_keeps_a_folder_of_its_own(lab):
    scores = []
    for counts, penalty in [(lab[1], 0.01), (lab[1][..., ::-1], 0.01), (lab[1], 0.2), (lab[1][..., ::-1], 0.2)]:
        np.save("counts.npy", counts)
        scores.append(run_study(readout={"penalty": penalty}).r)
    kept = sorted(Path("results/s/superseded").iterdir())
    assert len(kept) == 3
    for folder, expected in zip(kept, scores, strict=False):
        np.testing.assert_array_equal(striate.open_study(folder).table("scores").r, expected)


def test_another_split_is_the_same_recording_with_other_fits(lab):
    run_study()
    first = striate.open_study("results/s").load("pixels").fit
    run_study(dataset=OWN_FILES | {"split": {"seed": 1, "test": 0.2}})
    second = striate.open_study("results/s").load("pixels").fit
    assert first.responses_sha256 == second.responses_sha256
    assert set(second.stimulus.values) == set(table("split").query("split != 'train'").stimulus)
    assert set(first.stimulus.values) != set(second.stimulus.values)


def test_an_upgrade_keeps_the_whole_earlier_study_once_and_refits_only_what_it_changes(lab, edit):
    models = ["pixels", {"name": "pixels", "readout": "ridge", "sizes": [7]}]
    expected = run_study(models=models)
    before = fit_times()
    edit("readouts/ridge.py", "_MAX_STEPS = 1e-4, 300", "_MAX_STEPS = 1e-4, 400")
    assert "The earlier results are kept in" in workflow("--force", "pixels")
    workflow("statistics")
    assert refitted(before) == {"pixels_ridge/base-7px/pixels.zarr"}
    (aside,) = Path("results/s/superseded").iterdir()
    earlier = striate.open_study(aside)
    assert earlier.load("pixels_ridge").fit.code != striate.open_study("results/s").load("pixels_ridge").fit.code
    assert earlier.load("pixels_ridge").predict(lab[0]).shape == (150, 3)
    np.testing.assert_array_equal(earlier.table("scores").r, expected.r)
    edit("models/study_runs.py", '"init": model.init', '"init": "kaiming"')
    assert "The earlier results are kept in" in workflow("--force", "pixels")


def test_a_study_opens_and_predicts_wherever_it_is_moved(lab, workdir, monkeypatch):
    Path("resources/downloads").mkdir(parents=True)
    weights = {"features.0.weight": torch.randn(64, 3, 3, 3), "features.0.bias": torch.zeros(64)}
    save_file(weights, "resources/downloads/vgg19.tv_in1k.safetensors")
    Path("net.py").write_text("from torch import nn\ndef build(): return nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU())")
    torch.save(torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3)).state_dict(), "net.pt")
    models = [
        {"name": "vgg19", "layers": ["conv1_1"], "sizes": [8]},
        {"name": "mine", "factory": "net.py:build", "weights": "net.pt", "normalise": "zscore", "sizes": [8]},
    ]
    run_study(models=models)

    def predictions(folder):
        return [striate.open_study(folder).load(model).predict(lab[0]).values for model in ("vgg19", "mine")]

    expected, before = predictions("results/s"), fit_times()
    monkeypatch.chdir(workdir.parent)
    alone = shutil.copytree(workdir / "results/s", Path("elsewhere/renamed"))
    np.testing.assert_array_equal(predictions(alone), expected)
    moved = workdir.rename(workdir.with_name("moved"))
    Path(moved, "results/s").rename(moved / "results/t")
    np.testing.assert_array_equal(predictions(moved / "results/t"), expected)
    with pytest.raises(StriateError, match="put a copy in"):
        predictions(alone)
    monkeypatch.chdir(moved)
    run_study(study="t", models=models)
    assert not refitted(before, "t")


@pytest.fixture
def released(workdir):
    """A study of generated data as striate 0.1 stored it, with what it predicted for its first 20 images."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(filter="data")
    return Path("results/released")


def assert_as_released(folder):
    study = striate.open_study(folder)
    for path in (folder / "tables").rglob("*.csv"):
        read = study.table(str(path.relative_to(folder / "tables").with_suffix("")))
        assert read.shape == pd.read_csv(path).shape
    assert study.scores.r.shape == (6, study.recording.sizes["neuron"])
    with np.load("predictions.npz") as predictions:
        assert len(predictions) == 6
        for name, expected in predictions.items():
            predicted = study.load(*name.split("/")).predict(np.load("images.npy")[:20], device="cpu")
            np.testing.assert_allclose(predicted, expected, rtol=1e-4, atol=1e-5)


def test_format_1_opens_whole_and_predicts_what_it_did(released):
    assert_as_released(released)


def test_running_a_format_1_study_again_keeps_it_whole(released):
    shutil.copy("released.yaml", "study.yaml")
    assert due("pixels")["fit"] == 1
    workflow("pixels")
    (aside,) = (released / "superseded").iterdir()
    assert_as_released(aside)


@pytest.mark.parametrize("variable", ["weight", "feature", "n_weights", "intercept"])
def test_a_format_1_fit_with_a_lost_chunk_is_refused(released, variable):
    (released / "fits/pixels/base-20px/pixels.zarr" / variable / "0").unlink()
    with pytest.raises(StriateError, match="damaged"):
        striate.open_study(released).load("pixels")
