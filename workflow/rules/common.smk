# Paths, and the functions that rules share.
#
# Snakemake runs a job again when one of its params changes. Two kinds are there for that alone:
#   code    a digest of the script and all that it imports
#   files   a signature of the user's files, which changes even if one is swapped for an older one
# Settings are plain values, since Snakemake does not compare objects.

import os
import re

from striate.fingerprints import PACKAGE
from striate.memo import signature
from striate.models.kind import TrainedKind, model_kind
from striate.pipeline.plan import job_name
from striate.registry import FIGURES, MOVIE_FIGURES, READOUTS, SCORES
from striate.storage import content_digest
from striate.study.load import WORKFLOW_ROOT, read_yaml

RESULTS = plan.results.as_posix()
RECORDING = f"{RESULTS}/recording.zarr"
STIMULI = f"{RESULTS}/stimuli/{{stimuli}}.zarr"
KNOWN_DEPTH = f"{RESULTS}/known_depth.zarr"
ACTIVATIONS = f"{RESULTS}/activations/{{model}}-{{run}}-part{{part}}"
MODEL_SCORES = f"{RESULTS}/tables/models/{{model}}.csv"
RESAMPLES = f"{RESULTS}/resamples/{{model}}.zarr"
RUNS = f"{RESULTS}/fits/{{model}}/runs.json"
FIGURE = f"{RESULTS}/figures/{{figure}}"
PICTURES = expand(f"{FIGURE}{{kind}}", figure=plan.figures, kind=[".png", ".txt"])

ENVIRONMENT = "../envs/striate.yaml"
os.environ.update(STRIATE_PACKAGE=str(PACKAGE), STRIATE_LOCK=str(WORKFLOW_ROOT / "envs" / "requirements.lock"))

KIND = "movies" if study.kind == "movie" else "images"
TEMPLATES = content_digest(PACKAGE / "report" / "templates")


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


wildcard_constraints:
    model=one_of(plan.models),
    figure=one_of(plan.figures),
    run=r"[^/-]+(?:-seed\d+)?(?:-\d+px)?",
    part=r"\d+",
    fold=r"\d+",


def table(name):
    return f"{RESULTS}/tables/{name}.csv"


def plain(settings):
    return settings.model_dump(mode="json")


def users_files(paths):
    """Snakemake takes braces for wildcards, so such a file is watched by its signature alone."""
    return [str(path) for path in paths if not {"{", "}"} & set(str(path))]


def flags_of(model):
    return [str(block.flag) for block in plan.blocks.values() if block.model == model]


def part_of(wildcards):
    """The run of a block, with only that block's layers."""
    return plan.parts[job_name(wildcards)]


def runs_of(wildcards):
    return [plain(run) for run in plan.runs_of(wildcards.model)]


def sources_of(runs):
    """All that these runs are fitted from."""
    return {
        "recording": RECORDING,
        "stimuli": sorted({STIMULI.format(stimuli=run.source.stimuli) for run in runs if run.source.size}),
        "known_depth": [KNOWN_DEPTH] if any("known_depth" in run.audit for run in runs) else [],
        "model_files": users_files(sorted({path for run in runs for path in run.source.files})),
    }


def modules_of(wildcards):
    return part_of(wildcards).modules


def score_modules(wildcards):
    return [score.module for score in SCORES.values()]


def block_params(script):
    return {
        "run": lambda wildcards: plain(part_of(wildcards)),
        "keep_activations": study.keep_activations,
        "files": lambda wildcards: signature(part_of(wildcards).source.files),
        "code": launch.code(script, using=modules_of),
    }


def activations_if_any(wildcards):
    return [] if isinstance(model_kind(part_of(wildcards).source), TrainedKind) else [ACTIVATIONS.format(**wildcards)]


def scores_of(models):
    return {
        "neurons": table("neurons"),
        "scores": expand(MODEL_SCORES, model=models),
        "resamples": expand(RESAMPLES, model=models),
        "runs": expand(RUNS, model=models),
    }


def tables_in(wildcards):
    """Most figures are drawn from their own models' scores alone, and so need not wait for the others."""
    is_needed = plan.figures[wildcards.figure].plot == "partition" and "partition" in plan.tables
    return [table("partition")] if is_needed else []


def models_in(wildcards):
    return [model for model in plan.models if model in plan.figures[wildcards.figure].shown]
