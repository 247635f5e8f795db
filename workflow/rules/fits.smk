block = launch.each("fit")
cores = launch.each("train_core")
families = launch.each("compare_families")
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
    priority: block.priority
    threads: block.threads
    resources:
        **block.resources,
        **launch.gpu(),
    params:
        work="fits.extract_block",
        settings=block.settings,
    script:
        "../scripts/job.py"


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
        **launch.gpu(),
    params:
        work=block.work,
        settings=block.settings,
    script:
        "../scripts/job.py"


rule train_core:
    """Train one rung of the depth ladder on the recording."""
    input:
        unpack(cores.inputs),
    output:
        receipt=cores.receipt,
    log:
        cores.log,
    benchmark:
        f"{RESULTS}/benchmarks/train_core/{{job}}.tsv"
    priority: cores.priority
    threads: cores.threads
    resources:
        **cores.resources,
        **launch.gpu(),
    params:
        work=cores.work,
        settings=cores.settings,
    script:
        "../scripts/job.py"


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
        **launch.gpu(),
    params:
        work=families.work,
        settings=families.settings,
    script:
        "../scripts/job.py"
