"""A job's own process: its log, its GPU, and no traceback for a user's mistake."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil

from striate.errors import StriateError
from striate.memo import MEMO
from striate.pipeline.machine import claim_gpus, usable_gpus
from striate.progress import log
from striate.storage import digest, store_attributes, write_text

WORKFLOW_PID = "STRIATE_WORKFLOW_PID"
BRIEF = "STRIATE_BRIEF"  # set by `striate run`


def failures_folder(results: Path) -> Path:
    """Jobs leave their messages here, so that each is shown once, below Snakemake's own."""
    return results / "logs" / "failures"


def forced_list(results: Path) -> Path:
    """The fits that the user forced. A job cannot tell for itself: on a cluster, Snakemake forces every one."""
    return MEMO / f"{results.name}.forced"


class Job:
    """Snakemake's view of a job, with its named files as paths."""

    def __init__(self, snakemake: Any) -> None:
        self.input, self.output = (
            SimpleNamespace(
                **{name: Path(at) if isinstance(at, str) else [*map(Path, at)] for name, at in files.items()}
            )
            for files in (snakemake.input, snakemake.output)
        )
        self.params, self.wildcards, self.threads = snakemake.params, snakemake.wildcards, snakemake.threads
        self.results = Path(*Path(snakemake.log[0]).parts[:2])
        self.gpus = snakemake.resources.get("gpu") or 0
        self.device = "cuda" if self.gpus else "cpu"

    @property
    def simulated(self) -> bool:
        return store_attributes(self.results / "recording.zarr").get("simulated", False)

    @property
    def forced(self) -> set[Path]:
        listed = forced_list(self.results)
        return set(map(Path, listed.read_text(encoding="utf-8").splitlines())) if listed.exists() else set()


def _end_with_workflow() -> None:
    """A job that outlived a killed Snakemake would write over the job that is resuming its work."""
    with suppress(psutil.NoSuchProcess):
        workflow = psutil.Process(int(os.environ[WORKFLOW_PID]))
        while workflow.is_running() and workflow.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for child in psutil.Process().children(recursive=True):
        child.kill()
    os._exit(1)


# A job's script imports this module first, so that these hold for its other imports too.
if ".snakemake" in Path(sys.argv[0]).parts:
    # Collecting garbage while libraries are imported, and again at exit, would cost every job a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback, and no job has anything to finish
    threading.Thread(target=_end_with_workflow, daemon=True).start()


@contextmanager
def running(snakemake: Any, is_long: bool = False) -> Iterator[Job]:
    """Under `striate run`, only a job that `is_long` shows its own progress."""
    job, terminal = Job(snakemake), logging.StreamHandler()
    logfile = logging.FileHandler(snakemake.log[0], "w", encoding="utf-8")
    if BRIEF in os.environ:
        terminal.setLevel(logging.INFO if is_long else logging.WARNING)
    start = "\r\x1b[K" if sys.stderr.isatty() else ""  # over the progress bar
    terminal.setFormatter(logging.Formatter(f"{start}[{' '.join([snakemake.rule, *job.wildcards])}] %(message)s"))
    log.handlers = [terminal, logfile]
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a log that cannot be written must not hide why
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    locks = claim_gpus(visible.split(",") if visible else usable_gpus(), job.gpus) if job.gpus else []
    try:
        yield job
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("striate: The disk is full. Free some space and run again; finished fits are kept.")
        expected = isinstance(error, StriateError)
        logfile.emit(
            log.makeRecord(log.name, logging.ERROR, "", 0, "%s", (error,), None if expected else sys.exc_info())
        )
        if not expected:
            raise
        write_text(failures_folder(job.results) / f"{digest(str(snakemake.log))[:12]}.txt", str(error))
        sys.exit(1)
    finally:
        for lock in locks:
            lock.release()
        log.handlers = []
        with suppress(OSError):
            logfile.close()
