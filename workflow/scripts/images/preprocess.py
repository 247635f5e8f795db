from striate.pipeline.worker import running

import zarr

from striate.stimuli.preprocess import preprocess
from striate.storage import write_store
from striate.study.dataset import Framing

with running(snakemake) as job:
    images, framing = zarr.open_array(job.input.recording / "images", mode="r"), Framing(**job.params.framing)
    write_store(preprocess(images, framing, job.params.size, job.params.colour), job.output.stimuli)
