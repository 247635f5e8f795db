from striate.pipeline.jobs import run
from striate.pipeline.jobs.report import tabulate

run(tabulate, snakemake)
