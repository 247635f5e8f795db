"""Knowing whether a result is still what its settings, code and files would give.

Snakemake does not notice edited library code, a file replaced by an older one, or anything once
`.snakemake/` is lost. So each job's last output is a receipt, which is named by a key of the job's
settings and code, and lists the files that must not have changed since.
"""

import glob
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from striate.storage import canonical_json, digest, file_digest, remove, write_text

_PACKAGE = Path(__file__).parents[1]
MEMO = Path(".snakemake/striate")


@cache
def fingerprint(*parts: str) -> str:
    """A digest of these modules and packages of striate."""
    code = hashlib.sha256()
    for path in (file for part in parts for file in files_in(_PACKAGE / part)):
        if path.suffix in (".py", ".html", ".css", ".js"):
            code.update(path.read_bytes())
    return code.hexdigest()


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if file.is_file() and file.name != ".DS_Store")


def content_digest(path: Path) -> str:
    return digest([file_digest(file) for file in files_in(path)]) if path.is_dir() else file_digest(path)


def signatures(paths: Iterable[Path | str]) -> dict[str, str]:
    """Values that change with any write. The change time is included because copying can keep the other."""

    def signature(path: Path) -> str:
        stats = [(file.name, file.stat()) for file in files_in(path) if file.exists()]
        return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])

    return {str(path): signature(Path(path)) for path in paths}


def remove_other_versions(path: Path) -> None:
    """For a path named `name.key`, remove those with any other key."""
    for other in path.parent.glob(glob.escape(path.stem) + "." + "?" * len(path.suffix[1:])):
        if other != path:
            remove(other)


def contents(paths: Iterable[Path | str]) -> dict[str, str | None]:
    """For the workflow's own small files, whose times Snakemake resets."""
    return {str(path): file_digest(Path(path)) if Path(path).exists() else None for path in paths}


def write_receipt(path: Path, read: dict[str, str], own: dict[str, str | None]) -> None:
    """`read` holds the signatures of outside files; `own`, the contents of earlier receipts and of outputs."""
    write_text(path, canonical_json({"read": read, "own": own}))


def void_outdated(receipts: Iterable[Path]) -> None:
    """Remove receipts whose files have changed. Given in the jobs' order, that voids all that follow too."""
    for path in filter(Path.exists, receipts):
        receipt = json.loads(path.read_text(encoding="utf-8"))
        if signatures(receipt["read"]) != receipt["read"] or contents(receipt["own"]) != receipt["own"]:
            path.unlink()


def due_marker(receipt: Path, renew: bool) -> Path:
    """An input that is new whenever a job's receipt is missing.

    Asked for a table that exists, Snakemake would otherwise not look at the receipt beside it.
    """
    marker = MEMO / "due" / digest(receipt.parent, receipt.stem)[:16]
    if renew and not receipt.exists():
        write_text(marker, str(time.time_ns()))
    elif not marker.exists():
        write_text(marker, "")
        os.utime(marker, (0, 0))
    return marker


def remembered(key: str, files: Iterable[Path], compute: Callable[[], dict]) -> dict[str, Any]:
    """`compute()`'s JSON value, kept while the files stay the same, so that planning is slow only once.

    The value may list under "files" others that it turned out to depend on.
    """
    path = MEMO / digest(key, signatures(files))
    if path.exists():
        memo = json.loads(path.read_text(encoding="utf-8"))
        if signatures(memo["read"]) == memo["read"]:
            return memo["value"]
    value = json.loads(canonical_json(compute()))
    with suppress(OSError):  # a study in a read-only folder can still be checked
        write_text(path, canonical_json({"value": value, "read": signatures(value.get("files", []))}))
    return value
