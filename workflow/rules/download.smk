# Only missing files get a rule, so nothing can delete or replace one that is already there.
for path, wanted in plan.downloads.items():
    if not path.exists():

        rule:
            name:
                f"download_{path.name}"
            output:
                path,
            log:
                f"{RESULTS}/logs/download/{path.name}.log",
            priority: 100
            localrule: True
            resources:
                mem_mb=500,
            params:
                work="download.fetch",
                settings=launch.settings(path.name, download=wanted.model_dump()),
            script:
                "../scripts/job.py"


rule fetch:
    """Download all that the study needs, so that it can then run without a network."""
    input:
        list(plan.downloads),
    localrule: True
