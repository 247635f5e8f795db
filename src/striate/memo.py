"""Noticing that files have changed, and remembering what was learned from them until they do."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from striate.storage import canonical_json, digest, files_in, write_text

MEMO = Path(".snakemake/striate")


def signature(paths: Iterable[Path | str]) -> str:
    """Changes with any write, even a swap for an older file: copying can keep a file's time, but not its ctime."""
    files = [file for path in paths for file in files_in(Path(path)) if file.exists()]
    return digest([(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files for s in [file.stat()]])


def remembered(key: str, files: Iterable[Path], compute: Callable[[], dict]) -> dict[str, Any]:
    """`compute()`'s JSON value, kept while the files stay the same, so that planning is slow only once.

    The value may list under "files" others that it turned out to depend on.
    """
    path = MEMO / digest(key, signature(files))
    with suppress(FileNotFoundError, ValueError):
        memo = json.loads(path.read_text(encoding="utf-8"))
        if signature(memo["value"].get("files", [])) == memo["signature"]:
            return memo["value"]
    value = json.loads(canonical_json(compute()))
    with suppress(OSError):  # a study in a read-only folder can still be checked
        write_text(path, canonical_json({"value": value, "signature": signature(value.get("files", []))}))
    return value
