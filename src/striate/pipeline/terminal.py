"""What `striate run` shows in place of Snakemake's records: progress, the time left, and the findings."""

import atexit
import signal
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from textwrap import fill

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from striate.errors import plural

_HEADLINES = ["alignment", "best", "lead", "chance", "combined", "ladder", "depth", "oracle"]
_SECONDS_BETWEEN_LINES = 20


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class OverallProgress:
    """A bar on a terminal, and elsewhere an occasional line."""

    def __init__(self) -> None:
        columns, console = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")), Console(stderr=True)
        self._bar = Progress(*columns, console=console, transient=True, disable=not console.is_interactive)
        self._left: dict[int, float] = {}
        self.was_interrupted = False

    def start(self, work: Mapping[int, float]) -> None:
        """`work` is each job's expected time, in any unit."""
        self._left, self._jobs, self._total = dict(work), len(work), sum(work.values()) or 1
        self._started = self._last_line = time.monotonic()
        self._task = self._bar.add_task(f"0 of {self._jobs} jobs", total=self._total)
        say(f"Running {plural(self._jobs, 'job')}.")
        self._bar.start()
        atexit.register(self._bar.live.stop)  # after Ctrl-C too, the cursor must come back
        signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self.was_interrupted = True
        raise KeyboardInterrupt

    def finished(self, job: int) -> None:
        if self._left.pop(job, None) is None:
            return
        now, done = time.monotonic(), 1 - sum(self._left.values()) / self._total
        status = f"{self._jobs - len(self._left)} of {self._jobs} jobs"
        if self._left and done > 0.02:
            status += f", {done:.0%} of the work; about {duration((now - self._started) * (1 / done - 1))} left"
        self._bar.update(self._task, completed=done * self._total, description=status)
        if self._bar.disable and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            say(status)

    def stop(self) -> str:
        """Returns the time that the jobs took."""
        self._bar.live.stop()
        return duration(time.monotonic() - self._started)


def say_findings(path: Path) -> None:
    from striate.tables import read_table

    findings = read_table(path)
    say("\nFindings, for a simulated recording:" if "recording" in findings else "\nFindings:")
    of_groups = findings.question.str.contains(" by ") & (findings.outcome != "not run")
    for sentence in findings.sentence[findings.question.isin(_HEADLINES) | of_groups]:
        say(fill(sentence, 100, initial_indent="- ", subsequent_indent="  "))
    say("")
