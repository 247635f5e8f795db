from striate.pipeline.worker import running

from striate.fitting.movie_folds import fit_of
from striate.report.contents import movie_contents
from striate.report.page import write_report
from striate.storage import open_recording, open_store

with running(snakemake) as job:
    contents = movie_contents(open_recording(job.input.recording), open_store(fit_of(job.input.first_fold)))
    write_report(job.output.page, "movie.html", job.params.figures, study=job.params.study, **contents)
