"""Keeping the results that a new recording, or a new version of striate, is about to replace."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import count
from pathlib import Path

from striate.fitting.stored import identity
from striate.progress import log
from striate.storage import duplicate, remove, replacing, store_attributes

# All that a study needs to open and predict. The fits go last, so that an interrupted removal is taken up again.
_RESULTS = ("report.html", "figures", "tables", "resamples", "stimuli", "known_depth.zarr", "recording.zarr", "fits")


def _set_aside(results: Path, outdated: Sequence[Path], reason: str) -> None:
    """Copy the whole study to a new folder of `superseded`, unless those fits are already in one."""
    earlier = list(results.glob("superseded/[!.]*"))

    def is_kept(fit: Path) -> bool:
        return any(store_attributes(aside / fit.relative_to(results)) == store_attributes(fit) for aside in earlier)

    if all(map(is_kept, outdated)):
        return
    names = (results / "superseded" / f"{date.today()}_{number}" for number in count(1))
    aside = next(name for name in names if not name.exists())
    with replacing(aside) as partial:
        for name in _RESULTS:
            if (results / name).exists():
                duplicate(results / name, partial / name)
    log.warning("%s The earlier results are kept in %s.", reason, aside)


def keep_fits_of_other_code(results: Path, code: Mapping[Path, str]) -> None:
    """`code` is what each fit would be made by now. They stay in place too, until they are fitted again."""
    outdated = [fit for fit in code if (stored := store_attributes(fit)) and stored.get("code") != code[fit]]
    _set_aside(results, outdated, "This version of striate fits anew.")


def clear_for_recording(results: Path, recording: Path) -> None:
    """If any fit is of another recording or split, move every result aside."""
    wanted = identity(store_attributes(recording))
    fits = (results / "fits").glob("*/**/[!.]*.zarr")
    outdated = [fit for fit in fits if (stored := store_attributes(fit)) and identity(stored) != wanted]
    if outdated:
        _set_aside(results, outdated, "The recording or its split has changed.")
        for name in _RESULTS:
            remove(results / name)
