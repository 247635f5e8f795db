from striate.pipeline.worker import running

from striate.inference.measure import score_model
from striate.models.runs import Run, write_runs
from striate.scoring.scores import Scorer
from striate.storage import open_recording, write_store
from striate.study.schema import Statistics
from striate.tables import write_table

with running(snakemake) as job:
    runs = [Run(**run) for run in job.params.runs]
    scorer = Scorer(open_recording(job.input.recording), Statistics(resamples=job.params.resamples))
    scores, resamples = score_model(job.results, scorer, runs)
    write_runs(runs, job.output.runs)
    write_table(scores, job.output.scores, job.simulated)
    write_store(resamples.to_dataset().assign_attrs(simulated=job.simulated), job.output.resamples)
