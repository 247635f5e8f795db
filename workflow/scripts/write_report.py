from striate.pipeline.jobs import run
from striate.pipeline.jobs.report import write_report

run(write_report, snakemake)
