"""Progress as occasional log lines, which stay legible when jobs share a terminal or write to a file."""

import io
import logging
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("striate")


class _LogLines(io.StringIO):
    def write(self, text: str) -> int:
        if text.strip():
            log.info(text.strip())
        return len(text)


def progress(label: str, items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A tqdm counter that is silent for work shorter than ten seconds."""
    return tqdm(
        items,
        desc=label,
        file=_LogLines(),
        delay=10,
        mininterval=10,
        miniters=0,
        leave=False,
        position=0,
        bar_format="{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}]",
        **options,
    )
