neurons = launch.one(plan.neurons)
summary = launch.one(plan.statistics)


rule describe_neurons:
    """Each neuron's noise ceiling, and whether it can be scored."""
    input:
        unpack(neurons.inputs),
    output:
        f"{RESULTS}/tables/neurons.csv",
        receipt=neurons.receipt,
    log:
        neurons.log,
    resources:
        **neurons.resources,
    params:
        work=neurons.work,
        settings=neurons.settings,
    script:
        "../scripts/job.py"


# Each model is a target: `snakemake vgg19`.
for model, job in plan.scores.items():
    scoring = launch.one(job)

    rule:
        name:
            model
        input:
            unpack(scoring.inputs),
        output:
            f"{RESULTS}/tables/models/{model}.csv",
            receipt=scoring.receipt,
        log:
            scoring.log,
        resources:
            **scoring.resources,
        params:
            work=scoring.work,
            settings=scoring.settings,
        script:
            "../scripts/job.py"


rule statistics:
    """Gather the scores, choose the best layers, and test the differences."""
    input:
        unpack(summary.inputs),
    output:
        [f"{RESULTS}/tables/{table}.csv" for table in plan.tables],
        receipt=summary.receipt,
    log:
        summary.log,
    resources:
        **summary.resources,
    params:
        work=summary.work,
        settings=summary.settings,
    script:
        "../scripts/job.py"
