from striate.pipeline.jobs import run
from striate.pipeline.jobs.fits import fit_block

run(fit_block, snakemake)
