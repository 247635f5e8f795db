# Each figure and architecture table is a target: `snakemake figure2`.
for figure, job in plan.figures.items():
    plotting = launch.one(job)

    rule:
        name:
            figure
        input:
            unpack(plotting.inputs),
        output:
            report(f"{RESULTS}/figures/{figure}.png", category="Figures", labels={"figure": figure}),
            multiext(f"{RESULTS}/figures/{figure}", ".pdf", ".csv"),
            receipt=plotting.receipt,
        log:
            plotting.log,
        resources:
            **plotting.resources,
        params:
            work=plotting.work,
            settings=plotting.settings,
        script:
            "../scripts/job.py"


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
            work=tabulating.work,
            settings=tabulating.settings,
        script:
            "../scripts/job.py"


page = launch.one(plan.report)


rule write_report:
    """Gather everything into one HTML file."""
    input:
        unpack(page.inputs),
    output:
        report(f"{RESULTS}/report.html", category="Report", labels={"page": "report"}),
        receipt=page.receipt,
    log:
        page.log,
    resources:
        **page.resources,
    params:
        work=page.work,
        settings=page.settings,
    script:
        "../scripts/job.py"
