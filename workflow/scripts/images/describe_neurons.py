from striate.pipeline.worker import running

from striate.scoring.scores import Scorer
from striate.storage import open_recording
from striate.tables import write_table

with running(snakemake) as job:
    write_table(Scorer(open_recording(job.input.recording)).neurons, job.output.neurons, job.simulated)
