from striate.pipeline.worker import running

from striate.fitting.layers import LayerWork
from striate.models.runs import Run

with running(snakemake) as job:
    work = LayerWork(Run(**job.params.run), job.results, job.output.activations, job.device, job.forced)
    work.extract(every=job.params.keep_activations)
