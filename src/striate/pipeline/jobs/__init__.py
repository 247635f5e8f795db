"""What each rule does. A job takes its settings, calls the science, and writes its outputs."""

import errno
import json
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.errors import StriateError
from striate.pipeline.freshness import contents, remove_other_versions, signatures, write_receipt
from striate.progress import log
from striate.storage import digest, store_attributes, write_text

if TYPE_CHECKING:
    import pandas as pd

    from striate.inference.scores import Scores


@dataclass
class Context:
    """What a job is given."""

    settings: dict[str, Any]
    threads: int = 1
    device: str = "cpu"
    activations: Path = Path()
    # The files it made. If one is changed or deleted, the job runs again.
    made: list[Path] = field(default_factory=list)

    @property
    def results(self) -> Path:
        return Path(self.settings["results"])

    @property
    def name(self) -> str:
        return self.settings["name"]

    def table(self, name: str) -> Path:
        return self.results / "tables" / f"{name}.csv"

    def write_table(self, table: "pd.DataFrame", name: str, folder: str = "tables") -> None:
        """Tables get passed around alone, so each one made from a simulation says so."""
        from striate.tables import write_table

        if store_attributes(self.results / "recording.zarr").get("simulated"):
            table = table.drop(columns="recording", errors="ignore").assign(recording="simulated")
        self.made.append(self.results / folder / f"{name}.csv")
        write_table(table, self.made[-1])

    def read_scores(self, models: Sequence[str]) -> "Scores":
        from striate.inference.scores import Scores
        from striate.tables import read_table

        tables = [read_table(self.table(f"models/{model}")) for model in models]
        return Scores(tables, read_table(self.table("neurons")))


def perform(
    job: Callable[[Context], None],
    context: Context,
    receipt: Path | None,
    files: Sequence[Path | str],
    after: Sequence[Path | str],
) -> None:
    """Do a job, and then vouch for it. Its inputs are noted first, in case they change meanwhile."""
    if receipt is None:
        return job(context)
    remove_other_versions(receipt)
    read, earlier = signatures(files), contents(after)
    job(context)
    write_receipt(receipt, read, earlier | contents(context.made))


def run(job: Callable[[Context], None], snakemake: Any) -> None:
    """Run a job for a Snakemake script, with a log, a receipt, and no traceback for a user's mistake."""
    context = Context(
        json.loads(snakemake.params.settings),
        snakemake.threads,
        "cuda" if snakemake.resources.get("gpu") else "cpu",
        Path(snakemake.output.get("activations") or snakemake.input.get("activations") or ""),
    )
    logfile = logging.FileHandler(snakemake.log[0], "w", encoding="utf-8")
    for handler in (logging.StreamHandler(), logfile):
        handler.setFormatter(logging.Formatter(f"[{snakemake.rule} {context.name}] %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.INFO)

    receipt, inputs = snakemake.output.get("receipt"), snakemake.input
    try:
        perform(job, context, receipt and Path(receipt), inputs.get("files", []), inputs.get("after", []))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("striate: The disk is full. Free some space and run again; finished fits are kept.")
        expected = isinstance(error, StriateError)
        logfile.emit(
            log.makeRecord(
                log.name, logging.ERROR, "", 0, "%s", (error,), None if expected else sys.exc_info()
            )
        )
        if not expected:
            raise
        write_text(
            context.results / "logs" / "failures" / f"{digest(str(snakemake.log))[:12]}.txt", str(error)
        )
        sys.exit(1)
