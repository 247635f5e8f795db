from striate.pipeline.jobs import run
from striate.pipeline.jobs.scores import describe_neurons

run(describe_neurons, snakemake)
