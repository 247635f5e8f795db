"""Ways of running a study, and a loopback server for downloads."""

import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import yaml

from striate.pipeline.freshness import void_outdated
from striate.pipeline.jobs import Context
from striate.pipeline.plan import plan_study as make_plan
from striate.pipeline.worker import perform
from striate.recordings.own import load_own
from striate.study.dataset import Dataset
from striate.study.load import load_study

ROOT = Path(__file__).parents[1]
OWN_FILES = {"stimuli": "images.npy", "responses": "counts.npy"}


def load(**settings):
    """The recording of `images.npy` and `counts.npy`, with these settings on top. None removes one."""
    return load_own(Dataset(**{key: value for key, value in (OWN_FILES | settings).items() if value is not None}))


def notes(recording):
    return "\n".join(line for line in recording.notes["account"] if line.startswith("Note"))


def write_study(**settings):
    settings = {"study": "s", "dataset": OWN_FILES, "models": ["pixels"], "device": "cpu"} | settings
    Path("study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return Path("study.yaml")


def plan_study(**settings):
    return make_plan(load_study([write_study(**settings)]))


def run_study(report=False, **settings):
    """Run a study's pending jobs in this process, which is much quicker than Snakemake for tiny ones."""
    plan = plan_study(**settings)
    void_outdated(plan.jobs)
    for job in plan.pending():
        if report or job.rule not in ("plot", "tabulate", "write_report"):
            context = Context(json.loads(job.settings), activations=plan.results / "activations" / job.name)
            perform(plan.steps[job.rule].work, context, job.receipt, job.files, job.after)
    return table("scores", plan.study.study)


def table(name, study="s"):
    return pd.read_csv(f"results/{study}/tables/{name}.csv")


def fit_times(study="s"):
    """When each stored fit was written."""
    fits = Path(f"results/{study}/fits")
    return {str(p.parent.relative_to(fits)): p.stat().st_mtime_ns for p in fits.glob("**/[!.]*.zarr/.zattrs")}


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
        self.body, self.faults, self.requests = b"", [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.send_error(fault)
        self.send_response(200)
        if fault != "cut, no length":
            self.send_header("Content-Length", len(server.body))
        self.end_headers()
        self.wfile.write(server.body[: len(server.body) // 2] if fault else server.body)

    def log_message(self, *_):
        pass
