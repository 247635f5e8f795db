# One study, from a recording to a report. With no --configfile, the study is config.yaml.

from snakemake.utils import min_version

min_version("9.27")

from striate.pipeline.launch import Launch

launch = Launch(workflow)
plan = launch.plan
RESULTS = plan.results


wildcard_constraints:
    job="[^/]+",


include: "workflow/rules/download.smk"
include: "workflow/rules/recordings.smk"


if plan.study.kind == "movie":

    include: "workflow/rules/movies.smk"

else:

    include: "workflow/rules/stimuli.smk"
    include: "workflow/rules/training.smk"
    include: "workflow/rules/fits.smk"


include: "workflow/rules/scoring.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        rules.write_report.output,
    localrule: True


onstart:
    launch.on_start()


onerror:
    launch.on_error()


onsuccess:
    launch.on_success()
