from striate.pipeline.worker import running

import pandas as pd

from striate.inference.claims import LayerEvidence, judge_claims
from striate.inference.scores import Scores
from striate.inference.study_tables import study_tables
from striate.storage import open_recording
from striate.study.dataset import Framing
from striate.tables import read_table, write_tables

with running(snakemake) as job:
    scores = Scores.read(job.input.scores, job.input.neurons, job.input.resamples)
    recording, margin = open_recording(job.input.recording), job.params.margin
    tables = study_tables(scores, recording, Framing(**job.params.framing), job.params.audited, margin)
    families = pd.concat(map(read_table, job.input.families)) if job.input.families else None
    evidence, is_cadena = LayerEvidence(scores, families, margin), recording.attrs.get("is_cadena", False)
    claims = job.params.published and judge_claims(job.params.published, evidence, is_cadena, job.params.departures)
    write_tables(tables | {"families": families, "claims": claims}, vars(job.output), job.simulated)
