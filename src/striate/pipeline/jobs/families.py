"""The paper's check that a Gaussian readout of the best layer does as well as a Poisson one."""

import pandas as pd

from striate.inference.significance import judge, paired_t
from striate.pipeline.catalogue import DEFAULT_SIZE
from striate.pipeline.jobs import Context
from striate.pipeline.jobs.fits import LayerWork
from striate.pipeline.jobs.scores import measure
from striate.pipeline.runs import Run
from striate.scoring.scores import Scorer
from striate.storage import remove
from striate.study.schema import Selection, Statistics


def compare_families(job: Context) -> None:
    """A control is compared at its first seed."""
    scores, settings = job.read_scores([job.name]), Statistics(**job.settings["statistics"])
    # The paper's input size, if the model was run at it.
    best = scores.best(Selection(model=job.name, size=DEFAULT_SIZE)) or scores.best(Selection(model=job.name))
    assert best
    run = next(run for run in (Run(**run) for run in job.settings["runs"]) if run.holds(best))
    run = run.model_copy(update={"layers": [layer for layer in run.layers if layer.name == best.layer]})
    job.activations = job.results / "activations" / f"{job.name}-gaussian"
    LayerWork(job, run, ["gaussian"]).fit()
    remove(job.activations)

    scorer = Scorer(job.recording(), settings)
    gaussian, own = (measure(job, scorer, [run], folder) for folder in ("gaussian", ""))
    first, second = (each.table.r[scorer.scored].fillna(0) for each in (gaussian, own))
    row = {**best._asdict(), "family": own.table.family.iloc[0], "r": second.mean(), "r_gaussian": first.mean()}
    difference = judge([gaussian.resamples.at(0) - own.resamples.at(0)], settings.margin)
    job.write_table(pd.DataFrame([row | paired_t(first, second)._asdict()]).join(difference), f"gaussian/{job.name}")
