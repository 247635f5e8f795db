from striate.pipeline.worker import running

from striate.fitting.layers import LayerWork
from striate.fitting.stored import flag_text
from striate.models.runs import Run
from striate.storage import write_text

with running(snakemake) as job:
    activations = job.input.activations[0] if job.input.activations else None
    work = LayerWork(Run(**job.params.run), job.results, activations, job.device, job.forced)
    write_text(job.output.flag, flag_text(work.fit(job.params.keep_activations)))
