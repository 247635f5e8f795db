from striate.pipeline.worker import running

from striate.storage import duplicate

with running(snakemake) as job:
    for target in vars(job.output).values():
        duplicate(job.input.incoming / target.name, target)
