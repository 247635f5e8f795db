from striate.pipeline.jobs import run
from striate.pipeline.jobs.training import train_network

run(train_network, snakemake)
