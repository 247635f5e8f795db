"""The tables of a whole study with images."""

from collections.abc import Sequence

import pandas as pd

from striate.inference import comparisons, groups
from striate.inference.audit import Audit
from striate.inference.choosing import Contest
from striate.inference.combined import combine
from striate.inference.findings import overall_findings
from striate.inference.group_tests import group_findings, group_tests
from striate.inference.partition import partition_table
from striate.stimuli.geometry import FieldScale
from striate.study.dataset import Framing


def study_tables(contest: Contest, framing: Framing, networks: Sequence[str]) -> dict[str, pd.DataFrame | None]:
    """By name; None for one that does not apply. `networks` are the models to audit."""
    scores, margin = contest.scores, contest.settings.margin
    assert scores.resamples
    labels = groups.group_curves(scores.resamples)
    frozen, combined = contest.ranking(heads=False), combine(contest)
    tests = group_tests(labels, frozen, margin)
    findings = list(overall_findings(contest, [curve.best for curves in labels.values() for curve in curves]))
    if combined:
        findings.append(combined.finding)
    if tests is not None:
        findings += group_findings(labels, frozen, tests, margin)
    for model in networks:
        findings += Audit(scores, model, margin, FieldScale.of(contest.recording.attrs, framing)).findings()
    known_depth, subgroups = comparisons.side_analysis(scores, "known_depth"), groups.subgroups(scores.resamples)
    return {
        **(combined.tables if combined else dict.fromkeys(("combined", "combined_layers", "combined_neurons"))),
        "scores": scores.table,
        "layers": scores.layers,
        "best": comparisons.best_layers(scores),
        "layer_tests": comparisons.layers_against_best(scores, margin),
        "model_tests": comparisons.models_in_pairs(scores, margin),
        "neuron_tests": comparisons.neurons_against_first_layer(scores),
        "ceiling": comparisons.against_ceiling(scores),
        "control_tests": comparisons.against_controls(scores, margin),
        "partition": partition_table(contest),
        "groups": groups.groups_table(labels),
        "group_tests": tests,
        "subgroups": subgroups if len(subgroups) else None,
        "tuned": comparisons.side_analysis(scores, "tuned"),
        "known_depth": None if known_depth is None else known_depth.assign(recording="simulated"),
        "findings": pd.DataFrame(findings),
    }
