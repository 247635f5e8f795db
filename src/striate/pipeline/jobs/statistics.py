"""The study-wide tables."""

import pandas as pd

from striate.inference import comparisons
from striate.inference.audit import Audit
from striate.inference.claims import Evidence, judge_claims
from striate.inference.findings import overall_findings
from striate.pipeline.image_plan import PUBLISHED
from striate.pipeline.jobs import Context
from striate.stimuli.geometry import FieldScale
from striate.study.dataset import Framing
from striate.study.load import read_yaml


def statistics(job: Context) -> None:
    settings, recording = job.settings, job.recording()
    scores, margin = job.read_scores(settings["models"]), settings["margin"]
    scale = FieldScale.of(recording.attrs, Framing(**settings["framing"]))
    audits = [Audit(scores, model, margin, scale) for model in settings["networks"]]
    findings = [
        *overall_findings(scores, margin, recording),
        *(finding for audit in audits for finding in audit.findings()),
    ]
    checked = [job.read_table(f"gaussian/{model}") for model in settings["compared"]]
    tables = {
        "scores": scores.table,
        "layers": scores.layers,
        "best": comparisons.best_layers(scores),
        "layer_tests": comparisons.layers_against_best(scores, margin),
        "model_tests": comparisons.models_in_pairs(scores, margin),
        "neuron_tests": comparisons.neurons_against_first_layer(scores),
        "ceiling": comparisons.against_ceiling(scores),
        "control_tests": comparisons.against_controls(scores, margin),
        "subgroups": comparisons.side_analysis(scores, "subject", "image_type"),
        "tuned": comparisons.side_analysis(scores, "tuned"),
        "known_depth": comparisons.side_analysis(scores, "known_depth"),
        "families": pd.concat(checked) if checked else None,
        "findings": pd.DataFrame(findings),
        "claims": None,
    }
    if tables["known_depth"] is not None:
        tables["known_depth"]["recording"] = "simulated"
    if settings["claims"]:
        evidence = Evidence(scores, tables["families"], margin)
        is_cadena = recording.attrs.get("is_cadena", False)
        tables["claims"] = judge_claims(read_yaml(PUBLISHED), evidence, is_cadena, settings["departures"])
    for name, table in tables.items():
        job.write_table(table, name)
