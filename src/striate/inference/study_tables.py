"""The tables of a whole study with images."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from striate.inference import comparisons
from striate.inference.audit import Audit
from striate.inference.findings import overall_findings
from striate.inference.scores import Scores
from striate.stimuli.geometry import FieldScale
from striate.study.dataset import Framing


def study_tables(
    scores: Scores, recording: xr.Dataset, framing: Framing, networks: Sequence[str], margin: float
) -> dict[str, pd.DataFrame | None]:
    """By name; None for one that does not apply. `networks` are the models to audit."""
    audits = [Audit(scores, model, margin, FieldScale.of(recording.attrs, framing)) for model in networks]
    findings = [*overall_findings(scores, margin, recording), *(each for audit in audits for each in audit.findings())]
    known_depth = comparisons.side_analysis(scores, "known_depth")
    return {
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
        "known_depth": None if known_depth is None else known_depth.assign(recording="simulated"),
        "findings": pd.DataFrame(findings),
    }
