"""The figures and report of a movie study."""

import numpy as np

from striate.movies.folds import history_marks
from striate.movies.summary import Population
from striate.pipeline.jobs import Context
from striate.report import movie_cells, movie_population, style
from striate.storage import open_store
from striate.study.schema import Statistics


def plot(job: Context) -> None:
    with style.house_style():
        job.write_figure(_draw(job))


def _draw(job: Context) -> style.Drawing:
    if job.name == "figure2":
        return movie_population.plot_state(job.read_table("state"))
    population = Population(
        job.read_table("cells"), job.read_table("neurons"), Statistics(**job.settings["statistics"])
    )
    if population.neurons.empty:
        return style.nothing("No cell had both spikes and silence in its training and test blocks.")
    if job.name == "figure3":
        return movie_population.plot_by_depth(population)
    if job.name == "figure4":
        return movie_population.plot_comparisons(population)
    fits = {model: open_store(job.results / "fits" / model / "fold0.zarr") for model in population.models}
    draw = movie_cells.plot_receptive_fields if job.name == "figure1" else movie_cells.plot_one_cell
    return draw(population, job.recording(), fits)


def write_report(job: Context) -> None:
    recording, history, seen = job.recording(), job.settings["study"]["window"]["history"], 0.0
    if "repeats_frames" in recording:
        clip, main = (
            history_marks(copies, np.arange(history - 1, len(copies)), history)
            for copies in (recording.repeats_copies.values, recording.copies.values)
        )
        seen = np.isin(clip, main).mean()
    model = job.settings["study"]["models"][0]
    first = open_store(job.results / "fits" / (model["label"] or model["name"]) / "fold0.zarr")
    job.write_report("movie.html", clip_seen=seen, bins=first.sizes)
