"""The tables of a movie study."""

import pandas as pd

from striate.movies.scores import cortical_state, describe_cells, score_fit
from striate.movies.summary import Population, by_cell, compare_claims
from striate.pipeline.jobs import Context
from striate.pipeline.movie_plan import PUBLISHED
from striate.storage import open_store
from striate.study.load import read_yaml
from striate.study.schema import Statistics


def describe_neurons(job: Context) -> None:
    recording, history = job.recording(), job.settings["history"]
    cells = describe_cells(recording, job.settings["min_rate"], history)
    job.write_table(cells, "neurons")
    job.write_table(cortical_state(recording, cells, history), "state")


def score_model(job: Context) -> None:
    recording, tables = job.recording(), []
    for fold in range(job.settings["folds"]):
        scores = score_fit(open_store(job.results / "fits" / job.name / f"fold{fold}.zarr"), recording)
        tables.append(pd.DataFrame({"model": job.name, "fold": fold, **scores}))
    job.write_table(pd.concat(tables), f"models/{job.name}")


def statistics(job: Context) -> None:
    scores = pd.concat([job.read_table(f"models/{model}") for model in job.settings["models"]], ignore_index=True)
    cells = by_cell(scores)
    population = Population(cells, job.read_table("neurons"), Statistics(**job.settings["statistics"]))
    tables = {
        "scores": scores,
        "cells": cells,
        "means": population.means(),
        "model_tests": population.pairs(),
        "laminar": population.laminar(),
        "claims": compare_claims(read_yaml(PUBLISHED)["claims"], population),
    }
    for name, table in tables.items():
        job.write_table(table, name)
