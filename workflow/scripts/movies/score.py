from striate.pipeline.worker import running

import pandas as pd

from striate.fitting.movie_folds import fit_of
from striate.movies.scores import score_fit
from striate.storage import open_recording, open_store
from striate.tables import write_table

with running(snakemake) as job:
    recording, fits = open_recording(job.input.recording), [open_store(fit_of(flag)) for flag in job.input.fits]
    folds = [
        pd.DataFrame({"model": job.wildcards.model, "fold": fit.fold, **score_fit(fit, recording)}) for fit in fits
    ]
    write_table(pd.concat(folds), job.output.scores, job.simulated)
