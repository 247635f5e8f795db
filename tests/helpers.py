"""Ways of running a study, and a loopback server for downloads."""

import glob
import http.server
import io
import os
import re
import runpy
import subprocess
import sys
import threading
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import yaml
from snakemake.cli import main
from snakemake.exceptions import WorkflowError
from snakemake.script import PythonScript

from striate import StriateError
from striate.pipeline import planning
from striate.readouts.fit import SplitRecording
from striate.recordings.own import load_own
from striate.study.dataset import Dataset
from striate.study.load import load_study

ROOT = Path(__file__).parents[1]
OWN_FILES = {"stimuli": "images.npy", "responses": "counts.npy"}
ONE_SPLIT = OWN_FILES | {"split": {"folds": 1}}

# What most tests pin: it is the quickest. None leaves a setting to its default.
QUICK = {"input": {"size": 40, "colour": False}, "readout": {"refit": False, "kind": "lasso"}}
DEFAULTS = dict.fromkeys(QUICK)


def load(**settings):
    """The recording of `images.npy` and `counts.npy`, with these settings on top. None removes one."""
    return load_own(Dataset(**{key: value for key, value in (OWN_FILES | settings).items() if value is not None}))


def notes(recording):
    return "\n".join(line for line in recording.notes["account"] if line.startswith("Note"))


def fit_predicting(recording, prediction):
    """A fit whose every fold makes this (image, neuron) prediction."""
    split = SplitRecording(recording)
    by_cohort = [
        prediction[cohort.rows][np.concatenate([fold.rows.held_out for fold in folds])][:, cohort.neurons]
        for cohort, folds in zip(split.cohorts, split.folds, strict=True)
    ]
    unused = dict.fromkeys(("penalty", "n_weights", "status"), np.zeros(prediction.shape[1]))
    return split.as_fit(by_cohort, "poisson", "elu", **unused)


def score(scorer, fit):
    """Each neuron's scores, and the population's under each resample."""
    parts = scorer.parts(predicted := scorer.read(fit))
    return scorer.table(fit, predicted, parts), scorer.population.scores(parts)


def write_study(**settings):
    pinned = {} if settings.get("kind") == "movie" else QUICK
    settings = {"study": "s", "dataset": OWN_FILES, "models": ["pixels"], "device": "cpu"} | pinned | settings
    settings = {key: value for key, value in settings.items() if value is not None}
    Path("study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return Path("study.yaml")


def plan_study(**settings):
    return planning.plan_study(load_study([write_study(**settings)]))


def workflow(*arguments, **environment):
    """Snakemake's own command on study.yaml, but with it and each script in this process, which saves their imports.

    Returns what it printed. A script's error is raised here.
    """
    printed, errors = io.StringIO(), []

    def execute_script(self, path, edit=False):
        if self.bench_record:
            self.bench_record.running_time = 0
        try:
            with patch.object(sys, "path", [*sys.path]):
                runpy.run_path(path, run_name="__main__")
        except BaseException as error:
            errors.append(error.__context__ if isinstance(error, SystemExit) else error)
            raise WorkflowError(str(errors[-1])) from None

    with (
        patch.object(PythonScript, "execute_script", execute_script),
        patch.dict(os.environ, environment),
        redirect_stdout(printed),
        redirect_stderr(printed),
        pytest.raises(SystemExit) as ended,
    ):
        main(["-s", str(ROOT / "Snakefile"), "-c1", *map(str, arguments), "--configfile", "study.yaml"])
    if errors:
        raise errors[0]
    if isinstance(ended.value.code, str):
        raise StriateError(ended.value.code)
    assert ended.value.code == 0, printed.getvalue()[-6000:]
    return printed.getvalue()


def run_study(report=False, **settings):
    write_study(**settings)
    workflow(*([] if report else ["statistics"]))
    return table("scores", settings.get("study", "s"))


def due(*arguments):
    """How many jobs of each rule a dry run lists."""
    return Counter(
        re.findall(r"^(?:local)?rule (\w+):\n(?:    input.*\n)?    output", workflow("-n", *arguments), re.M)
    )


def table(name, study="s"):
    return pd.read_csv(f"results/{study}/tables/{name}.csv")


def fit_times(study="s"):
    """When each stored fit was written."""
    fits = Path(f"results/{study}/fits")
    # Path.glob would enter a fit that is being written, and fail as it is renamed.
    names = glob.glob("**/*.zarr", root_dir=fits, recursive=True)  # noqa: PTH207
    return {name: (fits / name / ".zattrs").stat().st_mtime_ns for name in names}


def snapshot(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in Path(folder).rglob("*")}


def refitted(before, study="s"):
    return {name for name, time in fit_times(study).items() if before.get(name) != time}


def command(*arguments, succeeds=True, **environment):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | environment,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
    assert "Traceback" not in done.stdout, done.stdout[-6000:]
    return done.stdout


def snakemake(*arguments, study="study.yaml", cores=2, **options):
    configfile = ["--configfile", study] if study else []
    return command("snakemake", "-s", ROOT / "Snakefile", "--cores", cores, *arguments, *configfile, **options)


class FileServer(http.server.ThreadingHTTPServer):
    """Serves `body` at any path, after playing out `faults`: one for each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.body, self.faults, self.requests, self.headers = b"", [], [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.headers.append(self.headers)
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.send_error(fault)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(server.body) - 1}/{len(server.body)}")
        if fault != "cut, no length":
            self.send_header("Content-Length", len(server.body) - start)
        self.end_headers()
        self.wfile.write(server.body[start : len(server.body) // 2 if fault else None])

    def log_message(self, *_):
        pass
