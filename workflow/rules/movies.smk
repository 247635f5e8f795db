# A study with a movie, from its recording to its report.

from striate.pipeline.movie_plan import PUBLISHED

FOLD = f"{RESULTS}/flags/{{model}}/fold{{fold}}.done"
STATE = {"state": table("state")} if plan.has_state else {}


rule fit:
    """Fit one model of every cell to one draw of training blocks, into fits/MODEL/foldN.zarr."""
    input:
        recording=RECORDING,
    output:
        flag=FOLD,
    log:
        f"{RESULTS}/logs/fit/{{model}}-fold{{fold}}.log",
    benchmark:
        f"{RESULTS}/benchmarks/fit/{{model}}-fold{{fold}}.tsv"
    conda:
        ENVIRONMENT
    threads: shares.threads("fit")
    resources:
        **shares.resources("fit"),
    params:
        kind=lambda wildcards: plan.entries[wildcards.model].name,
        readout=plain(study.readout),
        window=lambda wildcards: plain(plan.window_of(wildcards.model)),
        folds=study.folds.model_dump(exclude={"count"}),
        code=launch.code("movies/fit", using=lambda wildcards: [READOUTS[study.readout.kind].module]),
    script:
        "../scripts/movies/fit.py"


rule describe_neurons:
    """Each cell's rate and oracles, and each session's state."""
    input:
        recording=RECORDING,
    output:
        **STATE,
        neurons=table("neurons"),
    log:
        f"{RESULTS}/logs/describe_neurons.log",
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("describe_neurons"),
    params:
        min_rate=float(study.min_rate),
        history=study.window.history,
        code=launch.code("movies/describe_neurons"),
    script:
        "../scripts/movies/describe_neurons.py"


rule score:
    """Score a model in every fold."""
    input:
        recording=RECORDING,
        fits=lambda wildcards: flags_of(wildcards.model),
    output:
        scores=MODEL_SCORES,
    log:
        f"{RESULTS}/logs/score/{{model}}.log",
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("score"),
    params:
        code=launch.code("movies/score"),
    script:
        "../scripts/movies/score.py"


rule statistics:
    """Gather the scores over folds, cells and cortical layers, and test the differences."""
    input:
        recording=RECORDING,
        neurons=table("neurons"),
        scores=expand(MODEL_SCORES, model=plan.models),
    output:
        **{name: table(name) for name in plan.tables},
    log:
        f"{RESULTS}/logs/statistics.log",
    conda:
        ENVIRONMENT
    resources:
        **shares.resources("statistics"),
    params:
        models=plan.models,
        statistics=plain(study.statistics),
        published=read_yaml(PUBLISHED),
        code=launch.code("movies/statistics"),
    script:
        "../scripts/movies/statistics.py"


rule plot:
    """Draw a figure, and write its numbers and caption beside it."""
    input:
        **STATE,
        recording=RECORDING,
        neurons=table("neurons"),
        cells=table("cells"),
        first_folds=expand(FOLD, model=plan.models, fold=0),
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
        statistics=plain(study.statistics),
        code=launch.code("movies/plot", using=lambda wildcards: [MOVIE_FIGURES[wildcards.figure].module]),
    script:
        "../scripts/movies/plot.py"


rule write_report:
    """Gather everything into one HTML file."""
    input:
        recording=RECORDING,
        first_fold=FOLD.format(model=plan.models[0], fold=0),
        tables=[table(name) for name in ("neurons", *plan.tables)],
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
        study=plain(study),
        figures=list(plan.figures),
        code=launch.code("movies/write_report"),
        templates=TEMPLATES,
    script:
        "../scripts/movies/write_report.py"
