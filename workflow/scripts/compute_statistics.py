from striate.pipeline.jobs import run
from striate.pipeline.jobs.statistics import statistics

run(statistics, snakemake)
