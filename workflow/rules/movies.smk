folds = launch.each("fit_fold")


rule fit_fold:
    """Fit one model of every cell to one draw of training blocks."""
    input:
        unpack(folds.inputs),
    output:
        receipt=folds.receipt,
    log:
        folds.log,
    benchmark:
        f"{RESULTS}/benchmarks/fit_fold/{{job}}.tsv"
    threads: folds.threads
    resources:
        **folds.resources,
    params:
        work=folds.work,
        settings=folds.settings,
    script:
        "../scripts/job.py"
