from striate.pipeline.worker import running

from striate.fitting.movie_folds import fit_and_store_fold, fit_of
from striate.fitting.stored import flag_text
from striate.storage import write_text
from striate.study.models import Readout
from striate.study.movie import Folds, Window

with running(snakemake) as job:
    fit, params = fit_of(job.output.flag), job.params
    settings = Readout(**params.readout), Window(**params.window), Folds(**params.folds)
    fit_and_store_fold(job.input.recording, fit, params.kind, *settings, int(job.wildcards.fold), job.forced)
    write_text(job.output.flag, flag_text([fit]))
