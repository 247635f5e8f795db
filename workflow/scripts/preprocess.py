from striate.pipeline.jobs import run
from striate.pipeline.jobs.data import preprocess_stimuli

run(preprocess_stimuli, snakemake)
