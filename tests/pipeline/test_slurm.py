"""A study through the Slurm profile. `make test-slurm` starts the cluster that these need."""

import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, command, run_study, table, write_study

pytestmark = pytest.mark.slurm

# A Slurm without accounting has no sacct.
PROMPT = [
    "--slurm-status-command",
    "squeue",
    "--slurm-init-seconds-before-status-checks",
    "2",
    "--seconds-between-status-checks",
    "2",
]


def submitted(partition):
    fields = ["--noheader", "--states=all", f"--partition={partition}", "--Format=Comment:80,tres-per-job:40"]
    return subprocess.run(["squeue", *fields], capture_output=True, text=True, check=True).stdout.splitlines()


def test_a_cluster_without_gpus_gives_the_scores_of_a_local_run(lab):
    expected = run_study(study="local")
    write_study(device="auto")
    command("striate", "run", "study.yaml", "pixels", "--profile", "slurm", *PROMPT)
    pd.testing.assert_frame_equal(table("models/pixels"), expected, atol=1e-4)
    assert len(submitted("cpu")) == 5
    assert not any("gpu" in job for job in submitted("cpu"))


def test_only_jobs_that_use_a_gpu_ask_for_one_and_they_never_fall_back(lab):
    run_study(device="auto")
    shutil.rmtree("results/s/fits")
    profile = Path(shutil.copytree(ROOT / "workflow/profiles/slurm", "mine")) / "config.yaml"
    profile.write_text(profile.read_text().replace("# config:\n# ", "config:\n"))
    output = command(
        "striate", "run", "study.yaml", "pixels", "--profile", "mine", "--retries", "0", *PROMPT, succeeds=False
    )
    (job,) = submitted("gpu")
    assert "extract" in job
    assert "gpu:1" in job
    assert "This job needs a GPU" in output


def test_training_on_several_gpus_asks_for_one_node(lab):
    write_study(models=["alexnet_modified"], imagenet={"path": "folder", "processes": 4}, device="auto")
    output = command("striate", "run", "study.yaml", "-n", "--profile", "slurm", "--config", "gpu_partition=gpu")
    resources = re.search(r"rule train_network:.*?resources: (.*?)\n", output, re.DOTALL)[1].split(", ")
    assert {"gpu=4", "nodes=1", "slurm_partition=gpu"} <= set(resources)
