from striate.pipeline.worker import running

from striate.inference.scores import Scores
from striate.registry import FIGURES
from striate.report import style
from striate.report.materials import Materials
from striate.study.dataset import Framing
from striate.study.schema import Figure

with running(snakemake) as job, style.house_style():
    spec, framing = Figure(**job.params.figure), Framing(**job.params.framing)
    scores = Scores.read(job.input.scores, job.input.neurons, job.input.resamples)
    materials = Materials(spec, scores, job.params.omitted, job.params.margin, framing, job.input.recording)
    style.save(FIGURES[spec.plot].load()(materials), job.output.png, job.simulated)
