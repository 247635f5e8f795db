# Each figure and architecture table is a target: `snakemake figure2`.
for figure, job in plan.figures.items():
    plotting = launch.one(job)

    rule:
        name:
            figure
        input:
            unpack(plotting.inputs),
        output:
            multiext(f"{RESULTS}/figures/{figure}", ".png", ".pdf", ".csv"),
            receipt=plotting.receipt,
        log:
            plotting.log,
        resources:
            **plotting.resources,
        params:
            settings=plotting.settings,
        script:
            "../scripts/plot.py"


for table, job in plan.architectures.items():
    tabulating = launch.one(job)

    rule:
        name:
            table
        input:
            unpack(tabulating.inputs),
        output:
            f"{RESULTS}/tables/{table}.csv",
            receipt=tabulating.receipt,
        log:
            tabulating.log,
        resources:
            **tabulating.resources,
        params:
            settings=tabulating.settings,
        script:
            "../scripts/tabulate_networks.py"


page = launch.one(plan.report)


rule write_report:
    """Gather everything into one HTML file."""
    input:
        unpack(page.inputs),
    output:
        f"{RESULTS}/report.html",
        receipt=page.receipt,
    log:
        page.log,
    resources:
        **page.resources,
    params:
        settings=page.settings,
    script:
        "../scripts/write_report.py"
