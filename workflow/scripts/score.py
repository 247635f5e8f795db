from striate.pipeline.jobs import run
from striate.pipeline.jobs.scores import score_model

run(score_model, snakemake)
