"""striate as it is installed and run outside a checkout."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from helpers import ROOT, command, snakemake, table, write_study
from safetensors.torch import save

pytestmark = pytest.mark.slow


def test_the_wheel_holds_the_whole_workflow_and_runs_the_demo(workdir):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", workdir], cwd=ROOT, check=True)
    (sdist,) = Path().glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not any(member.issym() for member in archive)
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", sdist], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", *Path().glob("*.whl")], check=True)
    site = {"PYTHONPATH": str(workdir / "site")}
    assert all(Path(f"site/striate/bundled/workflow/profiles/{name}/config.yaml").exists() for name in ("gpu", "slurm"))
    output = command("striate", "run", "demo", **site)
    assert str(ROOT / "src") not in output
    assert f"Report: {workdir}/results/demo/report.html" in output
    assert "Nothing to be done" in command("striate", "run", "demo", **site)
    command("striate", "run", "demo", "--report", "snakemake.html", **site)
    assert "audit_vgg19" in Path("snakemake.html").read_text()
    assert table("findings", "demo").query("question == 'depth'").outcome.ne("evidence of depth").all()


def test_after_fetching_a_study_needs_no_network_and_no_home(lab, server):
    server.body = save({"features.0.weight": torch.randn(64, 3, 3, 3), "features.0.bias": torch.zeros(64)})
    write_study(models=[{"name": "vgg19", "layers": ["conv1_1"], "sizes": [8]}])
    snakemake("fetch", HF_ENDPOINT=server.url)
    server.requests.clear()
    shutil.rmtree(".snakemake")
    Path("home").mkdir()
    snakemake(HF_ENDPOINT=server.url, HOME=str(Path("home").absolute()))
    assert not server.requests
    assert table("scores").r.min() > 0.5
