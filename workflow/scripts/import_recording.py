from striate.pipeline.jobs import run
from striate.pipeline.jobs.data import import_recording

run(import_recording, snakemake)
