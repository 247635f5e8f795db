from striate.pipeline.jobs import run
from striate.pipeline.jobs.download import fetch

run(fetch, snakemake)
