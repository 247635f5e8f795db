from striate.pipeline.worker import running

from striate.fitting.superseded import clear_for_recording
from striate.movies.loading import load_movie_recording
from striate.progress import log
from striate.storage import write_store
from striate.study.movie import MovieDataset

with running(snakemake) as job:
    recording = load_movie_recording(MovieDataset(**job.params.dataset)).to_dataset()
    log.info("%(bin)d bins of %(y)d x %(x)d pixels, %(neuron)d neurons", dict(recording.sizes))
    write_store(recording, job.output.incoming / "recording.zarr")
    clear_for_recording(job.results, job.output.incoming / "recording.zarr")
