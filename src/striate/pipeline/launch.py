"""What the Snakefile does around its rules: plan the study, share out the machine, and report failures."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from striate.errors import StriateError
from striate.pipeline.freshness import MEMO, due_marker, void_outdated
from striate.pipeline.needs import BASE_MINUTES, gpu_count, machine_memory_mb
from striate.pipeline.plan import Job, plan_study
from striate.pipeline.worker import WORKFLOW_PID
from striate.storage import canonical_json, refuse_read_only
from striate.study.load import load_study

_CLUSTER_THREADS = 4
_HEAVY = ("fit", "train_core", "fit_fold")


class Launch:
    def __init__(self, workflow: Any) -> None:
        limits = workflow.resource_settings
        local = limits.nodes is None and not workflow.remote_exec
        self.is_main = workflow.is_main_process
        os.environ[WORKFLOW_PID] = str(os.getpid())
        _allow_braces_in_working_folder()
        overrides = dict(workflow.config_settings.config)
        gpu_partition = overrides.pop("gpu_partition", None)  # the cluster's setting, not the study's
        try:
            study = load_study(workflow.overwrite_configfiles, overrides)
            refuse_read_only(Path("results") / study.study)
            self.plan = plan_study(study, local)
            gpus = gpu_count() if local and study.device != "cpu" else 0
            if local and study.device == "cuda" and not gpus:
                raise StriateError('The study says "device: cuda", but PyTorch finds no GPU on this machine.')
            if self.is_main:
                void_outdated(self.plan.jobs)
                self.plan.refuse_if_too_large()
                print(self.plan.summary(), file=sys.stderr)
        except StriateError as error:
            sys.exit(f"striate: {error}")

        self.on_gpu = study.device == "cuda" or gpus > 0 or (study.device == "auto" and bool(gpu_partition))
        self._gpu_partition = {"slurm_partition": gpu_partition} if gpu_partition else {}
        self._share_of_gpus = 1 / gpus if gpus and study.kind == "images" else 0
        self._cores = (limits.cores or 1) if local else None
        self._memory_mb = int(0.9 * machine_memory_mb())
        self._pending_work = sum(_work(job) for job in self.plan.pending() if job.rule in _HEAVY)
        # Snakemake would otherwise start a job on every core, whatever memory and GPUs there are.
        for name, amount in (("mem_mb", self._memory_mb), ("gpu", gpus)):
            if local and amount and name not in workflow.global_resources:
                workflow.register_resource(name, amount)

    def gpu(self, count: int = 1) -> dict[str, Any]:
        """The resources of a job that can use a GPU. It asks for one only if it will."""
        return {"gpu": count, **self._gpu_partition} if self.on_gpu else {}

    def each(self, rule: str) -> "Directives":
        """For a rule that runs many jobs, told apart by the wildcard `job`."""
        return Directives(self, rule, [job for job in self.plan.jobs.values() if job.rule == rule], "{job}")

    def one(self, job: Job) -> "Directives":
        """For a rule with one job, whose outputs users may ask for by path."""
        return Directives(self, job.rule, [job], job.receipt.name, due_marker(job.receipt, self.is_main))

    def settings(self, name: str, **settings: Any) -> Callable[[Any], str]:
        """For a job outside the plan, which makes an input to it."""
        return lambda wildcards: canonical_json({"results": self.plan.results, "name": name, **settings})

    def share_of_work(self, job: Job) -> float:
        return min(1, _work(job) / max(self._pending_work, 1e-9))

    def threads(self, job: Job) -> int:
        """One thread each is the most efficient for many jobs; one that others cannot run beside gets more."""
        if self._cores is None:
            return _CLUSTER_THREADS
        share = max(2 * self.share_of_work(job), job.needs.mem_mb / self._memory_mb, self._share_of_gpus)
        return min(self._cores, max(1, round(self._cores * share)))

    @property
    def _failures(self) -> Path:
        return self.plan.results / "logs" / "failures"

    def on_start(self) -> None:
        MEMO.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(MEMO / f"{self.plan.study.study}.lock")
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            sys.exit(f'striate: The study "{self.plan.study.study}" is already running in this folder.')
        shutil.rmtree(self._failures, ignore_errors=True)

    def on_error(self) -> None:
        """Jobs leave their messages here, so that each is shown once, below Snakemake's own."""
        for message in sorted({path.read_text(encoding="utf-8") for path in self._failures.glob("*.txt")}):
            print(f"\nstriate: {message}\n", file=sys.stderr)

    def on_success(self) -> None:
        if self.plan.report.receipt.exists():
            print(f"Report: {(self.plan.results / 'report.html').absolute()}", file=sys.stderr)


def _has_braces(path: Path) -> bool:
    """Snakemake takes them for wildcards."""
    return "{" in str(path) or "}" in str(path)


def _allow_braces_in_working_folder() -> None:
    """Snakemake would fail as it looks for its lock files. There are none, since striate locks each study itself."""
    if _has_braces(Path.cwd()):
        from snakemake.persistence import file

        file.listfiles = lambda pattern: ()


def _work(job: Job) -> float:
    return job.needs.minutes - BASE_MINUTES


class Directives:
    """The values of a rule's directives, looked up in the plan."""

    def __init__(self, launch: Launch, rule: str, jobs: Sequence[Job], name: str, due: Path | None = None) -> None:
        self._launch, self._name, self._due = launch, name, due
        self._jobs = {job.receipt.name: job for job in jobs}
        results, self.work = launch.plan.results, launch.plan.steps[rule].work
        self.receipt = str(results / "receipts" / rule / name)
        self.log = str(results / "logs" / rule / f"{jobs[0].name if due else name}.log")
        self.resources = {
            "mem_mb": self._growing("mem_mb"),
            "disk_mb": self._growing("disk_mb"),
            "runtime": self._growing("minutes"),
        }

    def _job(self, wildcards: Any) -> Job:
        return self._jobs[wildcards.get("job", self._name)]

    def _growing(self, need: str) -> Callable[[Any, int], int]:
        """A request that grows by half with each retry."""
        return lambda wildcards, attempt: round(getattr(self._job(wildcards).needs, need) * 1.5 ** (attempt - 1))

    def inputs(self, wildcards: Any) -> dict[str, list[str]]:
        job = self._job(wildcards)
        files = [path for path in job.files if not _has_braces(path)]  # the job's receipt still watches the others
        named = {"after": job.after, "files": files, "due": [self._due] if self._due else []}
        return {name: list(map(str, paths)) for name, paths in named.items()}

    def settings(self, wildcards: Any) -> str:
        return self._job(wildcards).settings

    def threads(self, wildcards: Any) -> int:
        return self._launch.threads(self._job(wildcards))

    def priority(self, wildcards: Any) -> float:
        """The longest jobs start first, so that none is left to run alone at the end."""
        return self._launch.share_of_work(self._job(wildcards))
