from striate.pipeline.worker import running

from striate.download import fetch
from striate.features.source import Download

with running(snakemake, is_long=True) as job:
    fetch(Download(**job.params.download), job.output.file)
