from striate.pipeline.worker import running

from striate.movies.scores import cortical_state, describe_cells
from striate.storage import open_recording
from striate.tables import write_tables

with running(snakemake) as job:
    recording = open_recording(job.input.recording)
    cells = describe_cells(recording, job.params.min_rate, job.params.history)
    state = cortical_state(recording, cells, job.params.history)
    write_tables({"neurons": cells, "state": state}, vars(job.output), job.simulated)
