neurons = launch.one(plan.neurons)
families = launch.each("compare_families")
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
        settings=neurons.settings,
    script:
        "../scripts/describe_neurons.py"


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
            settings=scoring.settings,
        script:
            "../scripts/score.py"


rule compare_families:
    """Refit a model's best layer with the Gaussian loss."""
    input:
        unpack(families.inputs),
    output:
        receipt=families.receipt,
    log:
        families.log,
    benchmark:
        f"{RESULTS}/benchmarks/compare_families/{{job}}.tsv"
    threads: families.threads
    resources:
        **families.resources,
        gpu=launch.gpu,
    params:
        settings=families.settings,
    script:
        "../scripts/compare_families.py"


rule statistics:
    """Gather the scores, choose the best layers, and test the differences."""
    input:
        unpack(summary.inputs),
    output:
        [f"{RESULTS}/tables/{table}.csv" for table in ("scores", "layers", "best")],
        receipt=summary.receipt,
    log:
        summary.log,
    resources:
        **summary.resources,
    params:
        settings=summary.settings,
    script:
        "../scripts/compute_statistics.py"
