"""What the Snakefile does around its rules: plan the study, guard its results, and say how the run went."""

import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from striate.pipeline.worker import BRIEF, WORKFLOW_PID, failures_folder, forced_list

from filelock import FileLock, Timeout

from striate.errors import StriateError, listing
from striate.fingerprints import forget
from striate.fitting.superseded import keep_fits_of_other_code
from striate.memo import MEMO
from striate.pipeline.internals import Internals
from striate.pipeline.plan import code_of
from striate.pipeline.planning import plan_study
from striate.pipeline.resources import Resources, refuse_beyond_limits
from striate.pipeline.shares import Shares
from striate.pipeline.terminal import OverallProgress, say, say_findings
from striate.progress import log
from striate.storage import CONTENTS, is_whole, refuse_read_only, remove, store_attributes, write_text
from striate.study.load import load_study

_JOB_START = 0.25  # the time that any job takes, in the units of `Resources.work`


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
        gpu_partition = overrides.pop("gpu_partition", None)  # the cluster's setting, not the study's
        with _plain_errors():
            self.plan = plan_study(load_study(self._snakemake.config_files, overrides))
        self.shares = Shares(self.plan, self._snakemake, gpu_partition)
        self._has_started = False
        self._outputs: set[Path] = set()  # that the targets rest on
        self._due: dict[int, Resources] = {}  # by job
        self._forced_outputs: list[Path] = []
        self._forced_fits: list[Path] = []
        self._lock = FileLock(MEMO / f"{self.plan.study.study}.lock")
        self._progress = OverallProgress() if BRIEF in os.environ and self._snakemake.is_main else None
        if self._progress:
            self._snakemake.quieten(self._progress.finished, self._is_unexplained)
        self._snakemake.around_planning(self._before_planning, self._after_planning)

    # Which jobs are due

    def code(self, *scripts: str, using: Callable[[Any], Iterable[str]] = lambda wildcards: ()) -> Callable[[Any], str]:
        """A rule's param `code`. `using` names the modules that its job takes from the registry."""

        def as_it_is_now(wildcards: Any) -> str:
            if self._has_started:  # Snakemake asks again as a job starts, and records that answer
                forget()
            return "".join(code_of(script, *using(wildcards)) for script in scripts)

        return as_it_is_now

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
        if "compare_families" in rules:
            self._forced_fits += [fit for fit in plan.possible_fits if fit.parent.name == "gaussian"]
        snakemake.redirect({fit: block.flag for block in plan.blocks.values() for fit in block.fits})
        snakemake.when_deleting_outputs(self._delete_fits)
        if snakemake.runs_jobs:
            refuse_read_only(plan.results)
        if snakemake.schedules_jobs and snakemake.is_local:
            self.shares.limit_to_this_machine()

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

        due = snakemake.due()
        self._due = {job.number: plan.resources(job.rule, job.wildcards) for job in due}
        self.shares.work_due = sum(self._due[job.number].work for job in due if job.rule == "fit")
        if snakemake.schedules_jobs:
            refuse_beyond_limits(plan.study, self._due.values(), snakemake.is_local)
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
                keep_fits_of_other_code(plan.results, plan.possible_fits)
        if self._progress:
            self._progress.start({number: _JOB_START + job.work for number, job in self._due.items()})

    def _failures(self) -> list[str]:
        return sorted({path.read_text(encoding="utf-8") for path in failures_folder(self.plan.results).glob("*.txt")})

    def _is_unexplained(self) -> bool:
        """Whether Snakemake's account of a failure is needed: not after Ctrl-C, nor if a job has left a message."""
        return not (self._has_started and (self._failures() or (self._progress and self._progress.was_interrupted)))

    def on_error(self, logs: list[str]) -> None:
        if self._progress:
            say(
                f"The run stopped after {self._progress.stop()}; running again resumes it. Its log is {', '.join(logs)}"
            )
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
