from striate.pipeline.worker import running

from striate.fitting.movie_folds import fit_of
from striate.movies.summary import Population
from striate.registry import MOVIE_FIGURES
from striate.report import style
from striate.report.movie_materials import MovieMaterials
from striate.storage import open_recording, open_store
from striate.study.schema import Statistics
from striate.tables import read_table

with running(snakemake) as job, style.house_style():
    population = Population(
        read_table(job.input.cells), read_table(job.input.neurons), Statistics(**job.params.statistics)
    )
    fits = {flag.parent.name: open_store(fit_of(flag)) for flag in job.input.first_folds}
    state = read_table(job.input.state) if "state" in vars(job.input) else None
    materials = MovieMaterials(population, open_recording(job.input.recording), fits, state)
    if population.neurons.empty:
        drawing = style.nothing("No cell had both spikes and silence in its training and test blocks.")
    else:
        drawing = MOVIE_FIGURES[job.wildcards.figure].load()(materials)
    style.save(drawing, job.output.png, job.simulated)
