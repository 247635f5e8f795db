from striate.pipeline.worker import running

from striate.inference.scores import Scores
from striate.report.contents import image_contents
from striate.report.page import write_report

with running(snakemake) as job:
    scores = Scores.read(job.input.scores, job.input.neurons, job.input.resamples)
    contents = image_contents(job.results, scores, job.params.trained)
    write_report(job.output.page, "images.html", **dict(job.params.items()) | contents)
