# Only missing weights get a rule, so nothing can throw away finished training.
for weights, recipe in plan.roster.training.items():
    processes = plan.study.imagenet.processes
    if not weights.exists():

        rule:
            name:
                f"train_{recipe.network}"
            output:
                weights,
            log:
                f"{RESULTS}/logs/train/{recipe.network}.log",
            threads: 8 * processes
            resources:
                **launch.gpu(processes),
                mem_mb=16_000 * processes,
                disk_mb=5_000,
                runtime="2d",
            params:
                work="training.train_network",
                settings=launch.settings(
                    recipe.network, recipe=recipe.model_dump(), weights=weights, processes=processes
                ),
            script:
                "../scripts/job.py"
