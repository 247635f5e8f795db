"""Snakemake's own options mean what its manual says."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import due, fit_times, refitted, run_study, snapshot, table, workflow, write_study

from striate import StriateError

MODELS = ["pixels", {"name": "alexnet", "weights": "random", "layers": ["conv1", "pool1"], "sizes": [20]}]
STUDY = {"models": MODELS, "audit": {"known_depth": 0}, "statistics": {"resamples": 100}}
POOL1 = "alexnet/random-seed0-20px/pool1.zarr"
EVERY_FIT = {"pixels/base-40px/pixels.zarr", "alexnet/random-seed0-20px/conv1.zarr", POOL1}


@pytest.fixture
def fitted(lab):
    run_study(**STUDY)
    return fit_times()


def test_every_result_can_be_asked_for_by_path(lab):
    models = [MODELS[1] | {"controls": ["single_relu"]}]
    settings = {"audit": {"tuned_penalty": True, "known_depth": 2}, "readout": {"penalty": 0.05}}
    extras = {"claims": True, "compare_families": True, "keep_activations": True, "architectures": {"nets": "alexnet"}}
    run_study(report=True, models=models, **settings, **extras)
    made = [path for path in Path("results/s").rglob("*") if path.suffix and ".zarr/" not in path.as_posix()]
    made = [path for path in made if not path.name.startswith(".") and not path.match("gaussian/*.zarr")]
    made = [path.parent if "activations" in path.parts else path for path in made]
    assert {path.name for path in made} > {"findings.csv", "recording.zarr", "pool1.zarr", "layers.txt", "runs.json"}
    shutil.rmtree("results")
    assert due(*made) == due()


def test_a_fits_own_path_makes_its_block_and_nothing_further(lab):
    write_study(**STUDY)
    workflow(f"results/s/fits/{POOL1}")
    assert set(fit_times()) == EVERY_FIT - {"pixels/base-40px/pixels.zarr"}
    assert not Path("results/s/tables/models").exists()
    assert "Nothing to be done" in workflow(f"results/s/fits/{POOL1}")


def test_forcerun_refits_and_redoes_what_follows(fitted):
    assert due("statistics", "--forcerun", "score") == {"score": 2, "statistics": 1}
    workflow("statistics", "--forcerun", "score")
    assert not refitted(fitted)
    workflow("statistics", "--forcerun", "fit")
    assert refitted(fitted) == EVERY_FIT
    before = fit_times()
    workflow("--force", f"results/s/fits/{POOL1}")
    assert refitted(before) == {POOL1}
    assert due("statistics") == {"score": 1, "statistics": 1}
    assert due("statistics", "--forcerun", "pixels") == {"score": 2, "statistics": 1}
    assert not Path("results/s/superseded").exists()


def test_until_stops_at_a_rule(lab):
    write_study(**STUDY)
    workflow("--until", "preprocess")
    assert Path("results/s/stimuli/20px.zarr").exists()
    assert not fit_times()
    workflow("--until", "fit")
    assert set(fit_times()) == EVERY_FIT
    assert not Path("results/s/tables/models").exists()
    assert "fit" not in due()
    workflow("statistics")
    write_study(**STUDY, readout={"link": "exp"})
    output = workflow("--until", "fit", STRIATE_BRIEF="1")
    assert "Running 4 jobs" in output
    assert "Findings" not in output


def test_touch_marks_results_as_current_without_running_anything(fitted):
    write_study(**STUDY, readout={"penalty": 0.5})
    assert due("statistics")["fit"] == 2
    scores = table("scores")
    workflow("statistics", "--touch")
    assert not due("statistics")
    assert not refitted(fitted)
    assert table("scores").equals(scores)


def test_summary_and_dag_show_real_files_and_rules(fitted):
    write_study(**STUDY | {"models": [MODELS[0], MODELS[1] | {"layers": ["conv1"]}]})
    rows = {row[0]: row for row in (line.split("\t") for line in workflow("--summary").splitlines())}
    assert rows["results/s/recording.zarr"][-2:] == ["ok", "no update"]
    assert rows["results/s/tables/models/pixels.csv"][-2:] == ["ok", "no update"]
    assert rows["results/s/tables/models/alexnet.csv"][-2:] == ["params changed", "update pending"]
    assert rows["results/s/report.html"][-2:] == ["missing", "update pending"]
    graph = workflow("--dag")
    assert r"extract\nmodel: alexnet\npart: 1\nrun: random-seed0-20px" in graph
    assert sorted(re.findall(r'label = "score".*style="(.*)"', graph)) == ["rounded", "rounded,dashed"]


def test_delete_all_output_reaches_the_fits_but_not_what_was_set_aside(fitted, lab):
    np.save("counts.npy", lab[1] * 2)
    run_study(**STUDY)
    kept = snapshot("results/s/superseded")
    workflow("pixels", "--delete-all-output")
    assert set(fit_times()) == EVERY_FIT - {"pixels/base-40px/pixels.zarr"}
    workflow("--delete-all-output")
    left = {path.parts[2] for path in Path("results").rglob("*") if path.is_file()}
    assert left == {"logs", "benchmarks", "superseded"}
    assert snapshot("results/s/superseded").keys() == kept.keys()


def test_a_dry_run_or_listing_changes_no_result(fitted, lab, edit):
    np.save("counts.npy", lab[1] * 2)
    edit("readouts/lasso.py", "MAX_ROUNDS =", "MAX_ROUNDS = 1 +")
    Path(f"results/s/fits/{POOL1}/prediction/0.0").unlink()
    before = snapshot("results")
    for options in ("-n", "-n -F", "--summary", "--dag", "--list-rules", "--delete-all-output -n", "--lint"):
        workflow(*options.split())
    assert snapshot("results") == before


def test_cores_with_jobs_is_still_one_machine(lab):
    write_study()
    assert "mem_mb=" in re.search("Provided resources: (.*)", workflow("--until", "preprocess", "-j2"))[1]
    write_study(device="cuda")
    with pytest.raises(StriateError, match="finds no GPU"):
        workflow("-n", "-j2", CUDA_VISIBLE_DEVICES="")


def test_the_movie_rules_pass_the_linter_too(workdir):
    write_study(kind="movie", dataset={"name": "simulated", "seconds": 30, "n_neurons": 2}, models=["linear"])
    assert "good condition" in workflow("--lint")
