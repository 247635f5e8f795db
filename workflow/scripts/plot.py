from striate.pipeline.jobs import run
from striate.pipeline.jobs.report import plot

run(plot, snakemake)
