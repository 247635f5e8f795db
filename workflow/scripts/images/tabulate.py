from striate.pipeline.worker import running

from striate.report.architectures import architecture_table
from striate.tables import write_table

with running(snakemake) as job:
    write_table(architecture_table(job.params.networks), job.output.table)
