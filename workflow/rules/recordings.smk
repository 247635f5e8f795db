recording = launch.one(plan.recording)
stimuli = launch.each("preprocess")


rule import_recording:
    """Read, check and split the recording."""
    input:
        unpack(recording.inputs),
    output:
        split=f"{RESULTS}/tables/split.csv",
        receipt=recording.receipt,
    log:
        recording.log,
    resources:
        **recording.resources,
    params:
        settings=recording.settings,
    script:
        "../scripts/import_recording.py"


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
        settings=stimuli.settings,
    script:
        "../scripts/preprocess.py"
