# One study, from a recording to a report. With no --configfile, the study is config.yaml.
# docs/architecture.md draws the flow.

from striate.pipeline.launch import Launch

launch = Launch(workflow)
plan, study, shares = launch.plan, launch.plan.study, launch.shares


include: "workflow/rules/common.smk"
include: "workflow/rules/recording.smk"


if study.kind == "movie":

    include: "workflow/rules/movies.smk"

else:

    include: "workflow/rules/fits.smk"
    include: "workflow/rules/tables.smk"
    include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        rules.write_report.output,


rule fetch:
    """Download all that the study needs, so that it can then run without a network."""
    input:
        [wanted.path for wanted in plan.downloads.values()],


# Each model, figure and architecture table is a target: `snakemake vgg19 figure2`.
for target, file in plan.named.items():

    rule:
        name:
            target
        input:
            file,


onstart:
    launch.on_start()


onerror:
    launch.on_error(log)


onsuccess:
    launch.on_success(log)
