from striate.pipeline.worker import run

run(snakemake)
