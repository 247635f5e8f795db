"""Run a study from nothing, on all processors, and report its time, its jobs' peak memory, and its peak disk.

python benchmarks/measure_run.py resources/studies/rehearsal.yaml --cores 2
"""

import contextlib
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil

from striate.study.load import load_study


def size_of(folder):
    total = 0
    with contextlib.suppress(FileNotFoundError):  # temporary files come and go
        for path in folder.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_blocks * 512
    return total


def core_seconds(results, verb):
    logs = "".join(path.read_text() for path in results.glob("logs/*/*.log"))
    return sum(float(seconds) * int(cores) for seconds, cores in re.findall(rf"{verb} in (\S+) s on (\d+) core", logs))


def main(study_file, *options):
    results = Path("results") / load_study([Path(study_file)]).study
    psutil.cpu_percent()
    started, activations, blocks = time.perf_counter(), 0, 0
    with subprocess.Popen([sys.executable, "-m", "snakemake", *options, "--configfile", study_file]) as run:
        while run.poll() is None:
            activations = max(activations, size_of(results / "activations"))
            blocks = max(blocks, len(list(results.glob("activations/*"))))
            time.sleep(2)
    seconds = time.perf_counter() - started
    print(f"wall time: {seconds / 60:.1f} min; processors busy: {psutil.cpu_percent():.0f}%")
    for verb in ("extracted", "fitted"):
        share = core_seconds(results, verb) / seconds / psutil.cpu_count()
        print(f"layers being {verb}: {share:.1%} of all processors' time")
    print(f"largest job: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.1f} GB of memory")
    print(f"activations at their peak: {activations / 1e9:.1f} GB; most blocks at once: {blocks}")
    print(f"results kept: {size_of(results) / 1e9:.2f} GB")
    sys.exit(run.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
