"""Importing the recording, preprocessing its images, and simulating neurons that see them."""

import pandas as pd
import zarr

from striate.pipeline.jobs import Context
from striate.pipeline.supersede import new_recording
from striate.progress import log
from striate.recordings.store import load_recording, write_recording
from striate.scoring.scores import Scorer
from striate.stimuli.preprocess import preprocess
from striate.storage import open_store, write_store
from striate.study.dataset import Dataset, Framing


def import_recording(job: Context) -> None:
    dataset = Dataset(**job.settings["dataset"])
    with new_recording(job.results) as store:
        recording = write_recording(load_recording(dataset), dataset, store)
        Scorer(recording).refuse_if_none_scored()
    log.info("%(stimulus)d images, %(neuron)d neurons, up to %(repeat)d repeats", dict(recording.sizes))
    labels = {name: v.values for name, v in recording.coords.items() if v.dims == ("stimulus",)}
    first = {name: labels.pop(name) for name in ("stimulus", "split")}
    job.write_table(pd.DataFrame(first | labels), "split")
    job.made.append(job.results / "recording.zarr" / ".zattrs")


def preprocess_stimuli(job: Context) -> None:
    images = zarr.open_array(job.results / "recording.zarr" / "images", mode="r")
    framing = Framing(**job.settings["framing"])
    store = job.results / "stimuli" / f"{job.name}.zarr"
    write_store(preprocess(images, framing, job.settings["size"], job.settings["colour"]), store)  # type: ignore[arg-type]
    job.made.append(store / ".zattrs")


def simulate_known_depth(job: Context) -> None:
    from striate.recordings.known_depth import known_depth_neurons

    images = open_store(job.results / "stimuli" / f"{job.settings['stimuli']}.zarr").images.values[..., 0]
    store = job.results / "known_depth.zarr"
    write_store(known_depth_neurons(images, job.recording(), job.settings["each"]), store)
    job.made.append(store / ".zattrs")
