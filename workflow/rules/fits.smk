block = launch.each("fit")
activations = directory(f"{RESULTS}/activations/{{job}}")


rule extract:
    """Run a model over the images, and store a block of its layers."""
    input:
        unpack(block.inputs),
    output:
        activations=activations if plan.study.keep_activations else temp(activations),
    log:
        f"{RESULTS}/logs/extract/{{job}}.log",
    benchmark:
        f"{RESULTS}/benchmarks/extract/{{job}}.tsv"
    threads: block.threads
    resources:
        **block.resources,
        gpu=launch.gpu,
    params:
        settings=block.settings,
    script:
        "../scripts/extract.py"


# Fits go first and need no more than an extraction, so activations never pile up on the disk.
rule fit:
    """Fit every neuron to each layer of a block, skipping layers that are already fitted."""
    input:
        unpack(block.inputs),
        activations=rules.extract.output.activations,
    output:
        receipt=block.receipt,
    log:
        block.log,
    benchmark:
        f"{RESULTS}/benchmarks/fit/{{job}}.tsv"
    priority: 10
    threads: block.threads
    resources:
        **block.resources,
        gpu=launch.gpu,
    params:
        settings=block.settings,
    script:
        "../scripts/fit.py"
