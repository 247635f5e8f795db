from striate.pipeline.worker import running

from striate.fitting.layers import LayerWork
from striate.inference.measure import compare_families, layer_to_refit
from striate.inference.scores import Scores
from striate.models.runs import Run
from striate.scoring.scores import Scorer
from striate.storage import open_recording, remove
from striate.study.schema import Statistics
from striate.tables import write_table

with running(snakemake) as job:
    run = layer_to_refit([Run(**run) for run in job.params.runs], Scores.read(job.input.scores, job.input.neurons))
    activations = job.results / "activations" / f"{job.wildcards.model}-gaussian"
    LayerWork(run, job.results, activations, job.device, job.forced, analyses=["gaussian"]).fit()
    remove(activations)
    scorer = Scorer(open_recording(job.input.recording), Statistics(**job.params.statistics))
    write_table(compare_families(job.results, scorer, run), job.output.comparison, job.simulated)
