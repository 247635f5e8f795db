# From the tables to the figures and the report.


rule plot:
    """Draw a figure, and write its numbers and caption beside it."""
    input:
        unpack(lambda wildcards: scores_of(models_in(wildcards))),
        recording=RECORDING,
        tables=tables_in,
    output:
        multiext(FIGURE, ".pdf", ".csv", ".txt"),
        png=report(f"{FIGURE}.png", category="Figures", labels={"figure": "{figure}"}),
    log:
        f"{RESULTS}/logs/plot/{{figure}}.log",
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("plot"),
    params:
        figure=lambda wildcards: plain(plan.figures[wildcards.figure]),
        omitted=lambda wildcards: [o for o in plan.chosen.omitted if o["model"] in plan.figures[wildcards.figure].shown],
        margin=study.statistics.margin,
        framing=plain(study.dataset.framing),
        code=launch.code("images/plot", using=lambda wildcards: [FIGURES[plan.figures[wildcards.figure].plot].module]),
    script:
        "../scripts/images/plot.py"


rule tabulate:
    """Tabulate the layers of the paper's networks."""
    input:
        recording=RECORDING,  # whose change moves all tables aside
    output:
        table=table("{table}"),
    log:
        f"{RESULTS}/logs/tabulate/{{table}}.log",
    wildcard_constraints:
        table=one_of(plan.architectures),
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("tabulate"),
    params:
        networks=lambda wildcards: plan.architectures[wildcards.table],
        code=launch.code("images/tabulate"),
    script:
        "../scripts/images/tabulate.py"


rule write_report:
    """Gather everything into one HTML file."""
    input:
        **scores_of(plan.models),
        tables=[table(name) for name in ("split", *plan.tables, *plan.architectures)],
        figures=PICTURES,
    output:
        page=report(f"{RESULTS}/report.html", category="Report", labels={"page": "report"}),
    log:
        f"{RESULTS}/logs/write_report.log",
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("write_report"),
    params:
        study=plan.as_run,
        figures={name: plain(figure) for name, figure in plan.figures.items()},
        architectures=list(plan.architectures),
        omitted=plan.chosen.omitted,
        model_account=tuple(plan.chosen.account),
        inputs=plan.inputs,
        trained={recipe.network: str(path) for path, recipe in plan.chosen.training.items()},
        code=launch.code("images/write_report"),
        templates=TEMPLATES,
    script:
        "../scripts/images/write_report.py"
