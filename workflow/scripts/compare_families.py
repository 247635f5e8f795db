from striate.pipeline.jobs import run
from striate.pipeline.jobs.families import compare_families

run(compare_families, snakemake)
