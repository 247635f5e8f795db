"""Keeping the results of one recording apart from those of the next under the same study name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from striate.progress import log
from striate.storage import digest, remove, replacing, store_attributes

# The recording goes last, so that a move that was interrupted is taken up again.
_RESULTS = ("report.html", "figures", "tables", "resamples", "fits", "stimuli", "recording.zarr")


def _identity(store: Path) -> dict[str, str]:
    return {name: store_attributes(store).get(name, "") for name in ("images_sha256", "responses_sha256")}


@contextmanager
def new_recording(results: Path) -> Iterator[Path]:
    """Yield a path to write the recording to. If it differs from the last, that one's results move aside."""
    store = results / "recording.zarr"
    with replacing(store) as partial:
        yield partial
        if store.exists() and _identity(store) != _identity(partial) and (results / "fits").exists():
            aside = results / "superseded" / digest(_identity(store))[:12]
            aside.mkdir(parents=True, exist_ok=True)
            for name in _RESULTS:
                if (results / name).exists():
                    remove(aside / name)
                    (results / name).rename(aside / name)
            log.info("The recording has changed. The results of the earlier one are now in %s.", aside)
