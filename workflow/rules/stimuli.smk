stimuli = launch.each("preprocess")
known_depth = launch.each("simulate_known_depth")


rule preprocess:
    """Crop, resize and z-score the images, for one input size."""
    input:
        unpack(stimuli.inputs),
    output:
        receipt=stimuli.receipt,
    log:
        stimuli.log,
    resources:
        **stimuli.resources,
    params:
        work=stimuli.work,
        settings=stimuli.settings,
    script:
        "../scripts/job.py"


rule simulate_known_depth:
    """Simulate the audit's neurons of known depth on the study's own images."""
    input:
        unpack(known_depth.inputs),
    output:
        receipt=known_depth.receipt,
    log:
        known_depth.log,
    resources:
        **known_depth.resources,
    params:
        work=known_depth.work,
        settings=known_depth.settings,
    script:
        "../scripts/job.py"
