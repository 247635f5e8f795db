"""Fitting one fold of a movie, unless it is already there under the same key."""

import time
from collections.abc import Collection
from pathlib import Path

from striate.fitting.stored import StoredFit, fitting_code
from striate.progress import log
from striate.registry import READOUTS
from striate.storage import open_recording, store_attributes
from striate.study.models import Readout
from striate.study.movie import Folds, Window


def fit_of(flag: Path) -> Path:
    """flags/MODEL/foldN.done stands for fits/MODEL/foldN.zarr."""
    return flag.parents[2] / "fits" / flag.parent.name / f"{flag.stem}.zarr"


def code_of_fold(readout: Readout) -> str:
    return fitting_code(__name__, READOUTS[readout.kind].module)


def fit_and_store_fold(
    recording: Path,
    target: Path,
    model: str,
    readout: Readout,
    window: Window,
    folds: Folds,
    number: int,
    forced: Collection[Path] = (),
) -> None:
    made_from = {"model": model, "readout": readout.model_dump(), "window": window.model_dump(), "fold": number}
    made_from["folds"] = folds.model_dump(exclude={"count"})
    stored = StoredFit(target, code_of_fold(readout), store_attributes(recording), made_from)
    if not stored.is_due(forced):
        return
    from striate.movies.fit import fit_fold
    from striate.movies.folds import draw_fold, without_seen

    started, movie = time.perf_counter(), open_recording(recording).load()
    fold = draw_fold(movie.sizes["bin"], movie.bin_rate, window.history, folds, number)
    fit = fit_fold(movie, model, window, without_seen(fold, movie.copies.values, window.history), readout)
    stored.write(fit, seconds=time.perf_counter() - started)
    log.info("fitted in %.1f s", time.perf_counter() - started)
