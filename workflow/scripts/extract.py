from striate.pipeline.jobs import run
from striate.pipeline.jobs.fits import extract_block

run(extract_block, snakemake)
