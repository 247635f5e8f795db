"""A job's own process: its log, its GPU, its receipt, and no traceback for a user's mistake."""

import atexit
import errno
import gc
import json
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
from filelock import BaseFileLock, FileLock, Timeout

from striate.errors import StriateError
from striate.pipeline.freshness import MEMO, contents, remove_other_versions, signatures, write_receipt
from striate.pipeline.jobs import Context
from striate.progress import log
from striate.storage import digest, write_text

WORKFLOW_PID = "STRIATE_WORKFLOW_PID"


def perform(
    work: str, context: Context, receipt: Path | None, files: Sequence[Path | str], after: Sequence[Path | str]
) -> None:
    """Do a job, and then vouch for it. Its inputs are noted first, in case they change meanwhile."""
    module, function = work.split(".")
    job = getattr(import_module(f"striate.pipeline.jobs.{module}"), function)
    if receipt is None:
        return job(context)
    remove_other_versions(receipt)
    read, earlier = signatures(files), contents(after)
    job(context)
    write_receipt(receipt, read, earlier | contents(context.made))


def claim_gpus(visible: Sequence[str], count: int) -> list[BaseFileLock]:
    """Take devices that no other job holds, and hide the rest. Snakemake counts GPUs but assigns none."""
    if len(visible) <= count:  # as under a scheduler, which has already chosen
        return []
    MEMO.mkdir(parents=True, exist_ok=True)
    locks = {name: FileLock(MEMO / f"gpu-{digest(socket.gethostname(), name)[:12]}") for name in visible}
    while True:
        held = []
        for name, lock in locks.items():
            with suppress(Timeout):
                lock.acquire(blocking=False)
                held.append(name)
            if len(held) == count:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(held)
                return [locks[name] for name in held]
        for name in held:
            locks[name].release()
        time.sleep(1)


def _visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    import torch

    return [str(number) for number in range(torch.cuda.device_count())]


def _end_with_workflow() -> None:
    """A job that outlived a killed Snakemake would write over the job that is resuming its work."""
    with suppress(psutil.NoSuchProcess):
        workflow = psutil.Process(int(os.environ[WORKFLOW_PID]))
        while workflow.is_running() and workflow.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for child in psutil.Process().children(recursive=True):
        child.kill()
    os._exit(1)


def run(snakemake: Any) -> None:
    # Collecting garbage while torch is imported, and again at exit, would cost every job a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    threading.Thread(target=_end_with_workflow, daemon=True).start()
    gpus = snakemake.resources.get("gpu") or 0
    context = Context(
        json.loads(snakemake.params.settings),
        snakemake.threads,
        "cuda" if gpus else "cpu",
        Path(snakemake.output.get("activations") or snakemake.input.get("activations") or ""),
    )
    logfile = logging.FileHandler(snakemake.log[0], "w", encoding="utf-8")
    for handler in (logging.StreamHandler(), logfile):
        handler.setFormatter(logging.Formatter(f"[{snakemake.rule} {context.name}] %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a log that cannot be written must not hide why

    receipt, inputs = snakemake.output.get("receipt"), snakemake.input
    try:
        locks = claim_gpus(_visible_gpus(), gpus) if gpus else []
        files = context.settings.get("files", [])
        perform(snakemake.params.work, context, receipt and Path(receipt), files, inputs.get("after", []))
        for lock in locks:
            lock.release()
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("striate: The disk is full. Free some space and run again; finished fits are kept.")
        expected = isinstance(error, StriateError)
        trace = None if expected else sys.exc_info()
        logfile.emit(log.makeRecord(log.name, logging.ERROR, "", 0, "%s", (error,), trace))
        if not expected:
            raise
        note = context.results / "logs" / "failures" / f"{digest(str(snakemake.log))[:12]}.txt"
        write_text(note, str(error))
        sys.exit(1)
