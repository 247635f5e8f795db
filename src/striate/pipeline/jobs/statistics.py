"""The study-wide tables."""

from striate.inference import comparisons
from striate.inference.claims import Evidence, judge_claims
from striate.pipeline.jobs import Context
from striate.pipeline.plan import PUBLISHED
from striate.storage import store_attributes
from striate.study.load import read_yaml
from striate.tables import read_table


def statistics(job: Context) -> None:
    models = job.settings["models"]
    scores = job.read_scores(models)
    tables = {
        "scores": scores.table,
        "layers": scores.layers,
        "best": comparisons.best_layers(scores),
        "layer_tests": comparisons.layers_against_best(scores),
        "model_tests": comparisons.models_in_pairs(scores),
        "neuron_tests": comparisons.neurons_against_first_layer(scores),
        "ceiling": comparisons.against_ceiling(scores),
        "families": None,
        "claims": None,
    }
    if job.settings["compare_families"]:
        gaussian = [read_table(job.table(f"gaussian/{model}")) for model in models]
        tables["families"] = comparisons.families(scores, gaussian)
    if job.settings["claims"]:
        is_cadena = store_attributes(job.results / "recording.zarr").get("is_cadena", False)
        evidence = Evidence(scores, tables["families"])
        tables["claims"] = judge_claims(read_yaml(PUBLISHED), evidence, is_cadena, job.settings["departures"])
    for name, table in tables.items():
        if table is None:
            job.table(name).unlink(missing_ok=True)
        else:
            job.write_table(table, name)
