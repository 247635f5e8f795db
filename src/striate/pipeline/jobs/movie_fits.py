"""Importing a movie recording, and fitting one fold of it."""

import time

from striate.movies.folds import draw_fold, without_seen
from striate.pipeline.freshness import fingerprint
from striate.pipeline.jobs import Context
from striate.pipeline.provenance import versions
from striate.pipeline.steps import MOVIE_STEPS
from striate.pipeline.supersede import new_recording
from striate.progress import log
from striate.storage import digest, store_attributes, to_zarr, write_store
from striate.study.movie import Folds, MovieDataset, Window


def import_recording(job: Context) -> None:
    from striate.movies.recording import load_movie_recording

    recording = load_movie_recording(MovieDataset(**job.settings["dataset"])).to_dataset()
    with new_recording(job.results) as store:
        to_zarr(recording, store)
    log.info("%(bin)d bins of %(y)d x %(x)d pixels, %(neuron)d neurons", dict(recording.sizes))
    job.made.append(job.results / "recording.zarr" / ".zattrs")


def fit_fold(job: Context) -> None:
    settings, recording = job.settings, job.recording()
    path = job.results / "fits" / settings["label"] / f"fold{settings['fold']}.zarr"
    origin = {name: settings[name] for name in ("model", "window", "folds", "fold")}
    origin |= {name: recording.attrs[name] for name in ("images_sha256", "responses_sha256")}
    key = digest(origin, fingerprint(*MOVIE_STEPS["fit_fold"].code))
    job.made.append(path / ".zattrs")
    if store_attributes(path).get("key") == key:
        return
    from striate.movies import fit

    started, window = time.perf_counter(), Window(**settings["window"])
    fold = draw_fold(
        recording.sizes["bin"], recording.bin_rate, window.history, Folds(**settings["folds"]), settings["fold"]
    )
    fitted = fit.fit_fold(
        recording.load(), settings["model"], window, without_seen(fold, recording.copies.values, window.history)
    )
    about = {"key": key, "simulated": job.simulated, "seconds": time.perf_counter() - started, "versions": versions()}
    write_store(fitted.assign_attrs(origin | about), path)
    log.info("fitted in %.1f s", about["seconds"])
