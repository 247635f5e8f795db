# From the recording to each layer's fit.

from striate.pipeline.image_plan import SEEN_BY_TWINS

recipes = {path.parent.name: recipe for path, recipe in plan.chosen.training.items() if not path.exists()}
processes = study.imagenet.processes if study.imagenet else 1


rule preprocess:
    """Crop, resize and z-score the images, for one input size."""
    input:
        recording=RECORDING,
    output:
        stimuli=directory(STIMULI),
    log:
        f"{RESULTS}/logs/preprocess/{{stimuli}}.log",
    wildcard_constraints:
        stimuli=one_of(plan.stimuli),
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("preprocess"),
    params:
        framing=plain(study.dataset.framing),
        size=lambda wildcards: plan.stimuli[wildcards.stimuli].size,
        colour=lambda wildcards: plan.stimuli[wildcards.stimuli].colour,
        code=launch.code("images/preprocess"),
    script:
        "../scripts/images/preprocess.py"


rule simulate_known_depth:
    """Simulate the audit's neurons of known depth on the study's own images."""
    input:
        recording=RECORDING,
        stimuli=STIMULI.format(stimuli=SEEN_BY_TWINS.stimuli),
    output:
        known_depth=directory(KNOWN_DEPTH),
    log:
        f"{RESULTS}/logs/simulate_known_depth.log",
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("simulate_known_depth"),
    params:
        each=study.audit.known_depth,
        code=launch.code("images/simulate_known_depth"),
    script:
        "../scripts/images/simulate_known_depth.py"


rule train_network:
    """Train a network on ImageNet. Finished weights match no rule, so nothing can throw them away."""
    output:
        weights=f"{RESULTS}/networks/{{network}}/weights.pt",
    log:
        f"{RESULTS}/logs/train_network/{{network}}.log",
    wildcard_constraints:
        network=one_of(recipes),
    conda:
        ENVIRONMENT
    threads: 8 * processes
    resources:
        **shares.gpu(processes),
        nodes=1,  # its processes meet on the loopback address
        mem_mb=16_000 * processes,
        disk_mb=5_000,
        runtime="2d",
    params:
        recipe=lambda wildcards: plain(recipes[wildcards.network]),
        processes=processes,
    script:
        "../scripts/images/train_network.py"


rule extract:
    """Run a model over the images, and store a block of its layers."""
    input:
        unpack(lambda wildcards: sources_of([part_of(wildcards)])),
    output:
        activations=directory(ACTIVATIONS) if study.keep_activations else temp(directory(ACTIVATIONS)),
    log:
        f"{RESULTS}/logs/extract/{{model}}-{{run}}-part{{part}}.log",
    benchmark:
        f"{RESULTS}/benchmarks/extract/{{model}}-{{run}}-part{{part}}.tsv"
    priority: shares.longest_first
    conda:
        ENVIRONMENT
    threads: shares.threads("extract")
    resources:
        **shares.resources("extract"),
        **shares.gpu(),
    params:
        **block_params("images/extract"),
    script:
        "../scripts/images/extract.py"


# Fits go first and need no more than an extraction, so activations never pile up on the disk.
rule fit:
    """Fit every neuron to each layer of a block, into fits/MODEL/RUN/LAYER.zarr. Good fits are skipped."""
    input:
        unpack(lambda wildcards: sources_of([part_of(wildcards)])),
        activations=activations_if_any,
    output:
        flag=f"{RESULTS}/flags/{{model}}/{{run}}/part{{part}}.done",
    log:
        f"{RESULTS}/logs/fit/{{model}}-{{run}}-part{{part}}.log",
    benchmark:
        f"{RESULTS}/benchmarks/fit/{{model}}-{{run}}-part{{part}}.tsv"
    priority: lambda wildcards: 10 + shares.longest_first(wildcards)
    conda:
        ENVIRONMENT
    threads: shares.threads("fit")
    resources:
        **shares.resources("fit"),
        **shares.gpu(),
    params:
        **block_params("images/fit"),
    script:
        "../scripts/images/fit.py"
