"""All that striate uses of Snakemake beyond its manual. pyproject.toml caps its version for this file's sake."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.logging import logger
from snakemake.settings.enums import RerunTrigger
from snakemake_interface_logger_plugins.common import LogEvent


def run_snakemake(arguments: list[str]) -> None:
    """As its own command does, but for a line that comes before the Snakefile can quieten it."""
    from snakemake.cli import main

    logger.addFilter(lambda record: not str(record.msg).startswith("Assuming unrestricted shared"))
    main(arguments)


class DueJob(NamedTuple):
    number: int
    rule: str
    wildcards: dict[str, str]


@dataclass
class Internals:
    workflow: Any

    @property
    def config_files(self) -> list[Path]:
        return self.workflow.overwrite_configfiles

    @property
    def config_overrides(self) -> dict[str, Any]:
        return dict(self.workflow.config_settings.config)

    @property
    def is_main(self) -> bool:
        """On a cluster, each job reads the Snakefile again."""
        return self.workflow.is_main_process

    def around_planning(self, before: Callable[[], None], after: Callable[[], None]) -> None:
        """Call these as Snakemake decides which jobs are due. What follows is not known until then."""
        build = self.workflow._build_dag

        def build_dag() -> None:
            settings, records = self.workflow.dag_settings, self.workflow.persistence
            # Every result is written whole or not at all, so an interrupted job can always just run again.
            settings.force_incomplete = True
            # Each rule's `code` is a digest of its script, which a comment or a fresh checkout leaves the same.
            settings.rerun_triggers = frozenset(settings.rerun_triggers) - {RerunTrigger.CODE}
            # striate's own lock ends with its process, and leaves the folder's other studies free to run.
            records.lock = records.unlock = records.noop
            if self.is_main:
                before()
            build()
            if self.is_main:
                self.workflow.dag.cleanup()  # of the jobs beyond --until
                after()

        self.workflow._build_dag = build_dag

    @property
    def is_local(self) -> bool:
        """Whether jobs run on this machine. All that a dry run keeps of a cluster's executor is `use_threads`."""
        workflow = self.workflow
        rehearses_cluster = workflow.dryrun and workflow.nodes and workflow.execution_settings.use_threads
        return workflow.local_exec and not (workflow.remote_exec or rehearses_cluster)

    @property
    def schedules_jobs(self) -> bool:
        """As a run and a dry run do; a listing and --touch do not."""
        return self.workflow.executor_plugin is not None and not self.workflow.touch

    @property
    def runs_jobs(self) -> bool:
        return self.schedules_jobs and not self.workflow.dryrun

    @property
    def cores(self) -> int:
        return self.workflow.resource_settings.cores or 1

    def limit(self, resource: str, amount: int) -> None:
        """Unless the user has."""
        if resource not in self.workflow.global_resources:
            self.workflow.register_resource(resource, amount)

    def forced(self) -> tuple[set[str], set[Path]]:
        """The rules and the files that the user forced."""
        dag = self.workflow.dag
        return {rule.name for rule in dag.forcerules}, set(map(Path, dag.forcefiles))

    def redirect(self, makers: Mapping[Path, Path]) -> None:
        """Wherever the command line names one of these files, mean the declared output whose job makes it."""
        dag = self.workflow.dag
        for files in (dag.targetfiles, dag.forcefiles, dag.untilfiles, dag.omitfiles, dag.priorityfiles):
            for file in list(files):
                if Path(file) in makers:
                    files.remove(file)
                    files.add(makers[Path(file)].as_posix())

    def outputs(self) -> set[Path]:
        """Of all the jobs that the targets rest on, due or not."""
        return {Path(file) for job in self.workflow.dag.jobs for file in job.output}

    def force(self, files: Iterable[Path]) -> None:
        """Make their jobs due, and all that follow."""
        dag, wanted = self.workflow.dag, set(files)
        if idle := [file for job in dag.jobs if not dag.needrun(job) for file in job.output if Path(file) in wanted]:
            dag.forcefiles.update(idle)
            self.workflow.async_run(dag.update_needrun())

    def unaccounted(self) -> set[Path]:
        """Outputs that are gone, or not as Snakemake recorded them. It would take them all to be current."""

        async def look() -> set[Path]:
            found = set()
            for file in (file for job in self.workflow.dag.jobs for file in job.output):
                if await file.exists():
                    record = self.workflow.persistence.metadata(file)
                    if not record or record.endtime != (await file.mtime()).local():
                        found.add(Path(file))
                elif not file.flags.get("temp"):
                    found.add(Path(file))
            return found

        return self.workflow.async_run(look())

    def due(self) -> list[DueJob]:
        dag = self.workflow.dag
        return [DueJob(dag.jobid(job), job.rule.name, job.wildcards_dict) for job in dag.needrun_jobs() if job.output]

    def when_deleting_outputs(self, delete: Callable[[bool], None]) -> None:
        """--delete-all-output then also calls `delete`, with whether it is a dry run."""
        clean = self.workflow.dag.clean

        async def clean_all(only_temp: bool = False, dryrun: bool = False) -> None:
            await clean(only_temp, dryrun)
            if not only_temp:
                delete(dryrun)

        self.workflow.dag.clean = clean_all

    def quieten(self, finished: Callable[[int], None], show_errors: Callable[[], bool]) -> None:
        """While jobs are run, keep Snakemake's records for its log file, and pass on each finished job's number."""

        def is_shown(record: logging.LogRecord) -> bool:
            event = getattr(record, "event", None)
            if not self.runs_jobs:
                return event != LogEvent.WORKFLOW_STARTED
            if event == LogEvent.JOB_FINISHED:
                finished(vars(record)["job_id"])
            return record.levelno >= logging.WARNING and show_errors()

        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.filters.insert(0, is_shown)
