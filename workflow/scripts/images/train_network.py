from striate.pipeline.worker import running

from striate.training.recipes import Recipe
from striate.training.torchrun import train_network

with running(snakemake, is_long=True) as job:
    train_network(Recipe(**job.params.recipe), job.output.weights, job.params.processes, job.threads, job.device)
