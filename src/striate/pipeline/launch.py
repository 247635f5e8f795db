"""What the Snakefile does around its rules: plan the study, guard its results, and share out the machine."""

import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from striate.errors import StriateError, listing
from striate.fitting.superseded import keep_fits_of_other_code
from striate.memo import MEMO
from striate.pipeline import machine
from striate.pipeline.internals import Internals
from striate.pipeline.planning import plan_study
from striate.pipeline.resources import refuse_beyond_limits
from striate.pipeline.terminal import OverallProgress, say, say_findings
from striate.pipeline.worker import BRIEF, WORKFLOW_PID, failures_folder, forced_list
from striate.progress import log
from striate.storage import CONTENTS, is_whole, refuse_read_only, remove, store_attributes, write_text
from striate.study.load import load_study

_CLUSTER_THREADS = 4
_JOB_START = 0.25  # the time that any job takes, in the units of `Resources.work`
Wildcards = Mapping[str, str]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except StriateError as error:
        sys.exit(f"striate: {error}")


class Launch:
    def __init__(self, workflow: Any) -> None:
        self._snakemake = Internals(workflow)
        os.environ[WORKFLOW_PID] = str(os.getpid())
        overrides = self._snakemake.config_overrides
        self._gpu_partition = overrides.pop("gpu_partition", None)  # the cluster's setting, not the study's
        with _plain_errors():
            self.plan = plan_study(load_study(self._snakemake.config_files, overrides))
        self._local_gpus: list[str] = []
        self._memory_mb = int(0.9 * machine.memory_mb())
        self._work_due, self._has_started = 0.0, False
        self._lock = FileLock(MEMO / f"{self.plan.study.study}.lock")
        self._progress = OverallProgress() if BRIEF in os.environ else None
        if self._progress:  # a job that has left a message needs no other
            self._snakemake.quieten(self._progress.finished, lambda: not (self._has_started and self._failures()))
        self._snakemake.around_planning(self._before_planning, self._after_planning)

    # Which jobs are due

    @_plain_errors()
    def _before_planning(self) -> None:
        plan, snakemake = self.plan, self._snakemake
        say(plan.summary())
        rules, files = snakemake.forced()
        self._forced_outputs = [path for name, path in plan.named.items() if name in rules]
        self._forced_fits = [
            fit
            for block in plan.blocks.values()
            for fit in block.fits
            if {"fit", "extract"} & rules or {fit, block.flag} & files
        ]
        snakemake.redirect({fit: block.flag for block in plan.blocks.values() for fit in block.fits})
        snakemake.when_deleting_outputs(self._delete_fits)
        if snakemake.runs_jobs:
            refuse_read_only(plan.results)
        if snakemake.schedules_jobs and snakemake.is_local:
            # Snakemake would otherwise start a job on every core, whatever memory and GPUs there are.
            snakemake.limit("mem_mb", self._memory_mb)
            self._local_gpus = machine.usable_gpus() if plan.uses_gpu else []
            if self._local_gpus:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(self._local_gpus)
                snakemake.limit("gpu", len(self._local_gpus))
            elif plan.study.device == "cuda":
                raise StriateError('The study says "device: cuda", but PyTorch finds no GPU here that it can use.')

    @_plain_errors()
    def _after_planning(self) -> None:
        plan, snakemake = self.plan, self._snakemake
        self._outputs = outputs = snakemake.outputs()
        blocks = [block for block in plan.blocks.values() if block.flag in outputs]
        stores = [path for path in outputs if path.suffix == ".zarr"] + [fit for block in blocks for fit in block.fits]
        damaged = [store for store in stores if _is_damaged(store)]
        if damaged:
            say(f"striate: Damaged, and so due to be made again: {listing(damaged)}.")
        changed = [block.flag for block in blocks if not block.is_as_flagged() or block.fits.keys() & damaged]
        snakemake.force([*self._forced_outputs, *snakemake.unaccounted(), *damaged, *changed])

        self._due = due = {job.number: plan.resources(job.rule, job.wildcards) for job in snakemake.due()}
        self._work_due = sum(due[job.number].work for job in snakemake.due() if job.rule == "fit")
        if snakemake.schedules_jobs:
            refuse_beyond_limits(plan.study, due.values(), snakemake.is_local)
            plan.refuse_too_much_to_keep()
        if snakemake.runs_jobs and self._progress and not due:
            say("Nothing to be done: all is up to date.")
            self._say_results()

    def _delete_fits(self, dry_run: bool) -> None:
        for block in self.plan.blocks.values():
            for fit in filter(Path.exists, block.possible_fits) if block.flag in self._outputs else ():
                say(f"Would delete {fit}" if dry_run else f"Deleting {fit}")
                if not dry_run:
                    remove(fit)

    # The rules' directives

    def resources(self, rule: str) -> dict[str, Callable[[Wildcards, int], int]]:
        """Each request grows by half with every retry."""

        def growing(name: str) -> Callable[[Wildcards, int], int]:
            return lambda wildcards, attempt: round(
                getattr(self.plan.resources(rule, wildcards), name) * 1.5 ** (attempt - 1)
            )

        return {name: growing(name) for name in ("mem_mb", "disk_mb", "runtime")}

    def gpu(self, count: int = 1) -> dict[str, Any]:
        """The resources of a job that can use a GPU. It asks for one only if it will."""
        if self._gpu_partition and self.plan.uses_gpu:
            return {"gpu": count, "slurm_partition": self._gpu_partition}
        return {"gpu": lambda wildcards: count if self._local_gpus or self.plan.study.device == "cuda" else 0}

    def threads(self, rule: str) -> Callable[[Wildcards], int]:
        """One thread each is the most efficient for many jobs; one that others cannot run beside gets more."""

        def count(wildcards: Wildcards) -> int:
            if not self._snakemake.is_local:
                return _CLUSTER_THREADS
            job, cores = self.plan.resources(rule, wildcards), self._snakemake.cores
            of_gpus = 1 / len(self._local_gpus) if self._local_gpus else 0
            share = max(2 * job.work / max(self._work_due, 1e-9), job.mem_mb / self._memory_mb, of_gpus)
            return min(cores, max(1, round(cores * share)))

        return count

    def longest_first(self, wildcards: Wildcards) -> float:
        """A priority below 1, so that no long job is left to run alone at the end."""
        work = self.plan.resources("fit", wildcards).work
        return work / (1 + work)

    # Snakemake's hooks, which a dry run or a listing never calls

    def on_start(self) -> None:
        plan = self.plan
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            sys.exit(f'striate: The study "{plan.study.study}" is already running in this folder.')
        shutil.rmtree(failures_folder(plan.results), ignore_errors=True)
        self._has_started = True
        write_text(forced_list(plan.results), "\n".join(map(str, self._forced_fits)))
        if self._snakemake.runs_jobs:
            log.handlers = [logging.StreamHandler()]
            with _plain_errors():
                code = {fit: made_by for block in plan.blocks.values() for fit, made_by in block.possible_fits.items()}
                keep_fits_of_other_code(plan.results, code)
        if self._progress:
            self._progress.start({number: _JOB_START + job.work for number, job in self._due.items()})

    def _failures(self) -> list[str]:
        return sorted({path.read_text(encoding="utf-8") for path in failures_folder(self.plan.results).glob("*.txt")})

    def on_error(self, logs: list[str]) -> None:
        if self._progress:
            say(f"The run stopped after {self._progress.stop()}. Its log is {', '.join(logs)}")
        for message in self._failures():
            say(f"\nstriate: {message}\n")
        self._lock.release()

    def on_success(self, logs: list[str]) -> None:
        if self._progress:
            say(f"Done in {self._progress.stop()}. The log is {', '.join(logs)}")
        self._say_results()
        self._lock.release()

    def _say_results(self) -> None:
        """Only those that this run has brought up to date."""
        findings, report = self.plan.results / "tables" / "findings.csv", self.plan.results / "report.html"
        if self._progress and findings in self._outputs and findings.exists():
            say_findings(findings)
        if report in self._outputs and report.exists():
            say(f"Report: {report.absolute()}")


def _is_damaged(store: Path) -> bool:
    """A store of a later format is refused here, and one of striate 0.1, which lists no contents, is only outdated."""
    is_earlier = store_attributes(store) and not (store / CONTENTS).exists()
    return store.exists() and not is_earlier and not is_whole(store)
