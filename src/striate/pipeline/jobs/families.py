"""The paper's check that a Gaussian readout of the best layer does as well as a Poisson one."""

from striate.pipeline.catalogue import DEFAULT_SIZE
from striate.pipeline.jobs import Context
from striate.pipeline.jobs.fits import LayerWork
from striate.pipeline.jobs.scores import score_runs
from striate.pipeline.runs import Run
from striate.storage import remove
from striate.study.schema import Selection


def compare_families(job: Context) -> None:
    scores = job.read_scores([job.name])
    # The paper's input size, if the model was run at it.
    best = scores.best(Selection(model=job.name, size=DEFAULT_SIZE)) or scores.best(Selection(model=job.name))
    assert best
    runs = [Run(**run) for run in job.settings["runs"]]
    run = next(r for r in runs if r.holds(best))
    gaussian = run.model_copy(
        update={
            "layers": [layer for layer in run.layers if layer.name == best.layer],
            "readout": run.readout.model_copy(update={"family": "gaussian"}),
        }
    )
    job.activations = job.results / "activations" / f"{job.name}-gaussian"
    LayerWork(job, gaussian, "gaussian").fit()
    remove(job.activations)
    job.write_table(score_runs(job, [gaussian], "gaussian"), f"gaussian/{job.name}")
