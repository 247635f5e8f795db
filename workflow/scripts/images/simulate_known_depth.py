from striate.pipeline.worker import running

from striate.recordings.known_depth import known_depth_neurons
from striate.storage import open_recording, open_store, write_store

with running(snakemake) as job:
    images, recording = open_store(job.input.stimuli).images.values[..., 0], open_recording(job.input.recording)
    write_store(known_depth_neurons(images, recording, job.params.each), job.output.known_depth)
