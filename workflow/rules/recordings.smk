recording = launch.one(plan.recording)


rule import_recording:
    """Read, check and split the recording."""
    input:
        unpack(recording.inputs),
    output:
        [f"{RESULTS}/tables/split.csv"] if plan.study.kind == "images" else [],
        receipt=recording.receipt,
    log:
        recording.log,
    resources:
        **recording.resources,
    params:
        work=recording.work,
        settings=recording.settings,
    script:
        "../scripts/job.py"
