"""This machine's memory and GPUs, and sharing the GPUs among jobs."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
from filelock import BaseFileLock, FileLock, Timeout

from striate.memo import MEMO
from striate.storage import digest

# For each version of cgroups: how /proc names the memory controller, where it is mounted, and its file of the limit.
_CGROUPS = (("", "", "memory.max"), ("memory", "memory", "memory.limit_in_bytes"))
_LIST_WORKING = "from striate.compute import working_gpus; print(*working_gpus())"


def memory_mb(root: Path = Path("/")) -> int:
    """What this process may use: a container or a scheduler's allocation may limit it, at any level above it."""
    limits, listing = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    for line in listing.read_text(encoding="utf-8").splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        for controller, mount, name in _CGROUPS:
            inner = PurePosixPath(group).relative_to("/")
            for folder in (inner, *inner.parents) if controller in controllers.split(",") else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / mount / folder / name).read_bytes()))
    return min(limits) // 10**6


def usable_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Another process asks, so that this one holds none of their memory."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not shutil.which("nvidia-smi"):
        return []
    numbers = subprocess.run([sys.executable, "-c", _LIST_WORKING], capture_output=True, text=True).stdout.split()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [visible.split(",")[int(number)] for number in numbers] if visible else numbers


def claim_gpus(visible: Sequence[str], count: int) -> list[BaseFileLock]:
    """Take devices that no other job holds, and hide the rest. Snakemake counts GPUs but assigns none."""
    if len(visible) <= count:  # as under a scheduler, which has already chosen
        return []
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
