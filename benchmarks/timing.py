"""Time and memory of a call."""

import contextlib
import threading
import time
from typing import Any, NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    gigabytes: float  # the most that this process and its children held, above what it held at the start
    result: Any


def timed(function, *arguments):
    me, done = psutil.Process(), threading.Event()
    held = [me.memory_info().rss]

    def watch():
        while not done.wait(0.1):
            with contextlib.suppress(psutil.Error):
                held.append(sum(each.memory_info().rss for each in (me, *me.children(True))))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    result = function(*arguments)
    seconds = time.perf_counter() - started
    done.set()
    return Timing(seconds, (max(*held, me.memory_info().rss) - held[0]) / 1e9, result)


def best_of(repeats, function, *arguments):
    """The shortest time, and the result."""
    best = min((timed(function, *arguments) for _ in range(repeats)), key=lambda timing: timing.seconds)
    return best.seconds, best.result


def warm(function, patience=4):
    """A call that takes under `patience` seconds is repeated, so that the costs of a first use drop out."""
    seconds, gigabytes, _ = timed(function)
    return Timing(min(seconds, timed(function).seconds) if seconds < patience else seconds, gigabytes, None)


def row(what, ours, against, reference):
    """Print a row of the table. `ours` and `reference` are functions, or their timings."""
    ours, reference = (each if isinstance(each, Timing) else warm(each) for each in (ours, reference))
    seconds, ratio = (f"{float(f'{value:.3g}'):g}" for value in (ours.seconds, ours.seconds / reference.seconds))
    print(f"| {what} | {seconds} | {ours.gigabytes:.1f} | {against} | {ratio} |", flush=True)
