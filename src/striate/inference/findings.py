"""What a study found, in plain sentences that are computed from its tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from striate.errors import plural
from striate.inference.alignment import alignment_warnings
from striate.inference.scores import Key, Scores, key_of
from striate.inference.significance import judge
from striate.inference.words import interval, layer_name, model_name
from striate.scoring.bootstrap import ALPHA
from striate.study.schema import Selection


class Finding(NamedTuple):
    model: str
    question: str
    outcome: str
    layer: str
    sentence: str


def overall_findings(scores: Scores, margin: float, recording: xr.Dataset) -> Iterator[Finding]:
    chosen = [scores.best(Selection(model=model)) for model in scores.layers.model.unique()]
    ranked = sorted(filter(None, chosen), key=lambda key: -np.nan_to_num(scores.row(key).r_validation))
    for sentence in alignment_warnings(scores, ranked, recording):
        yield Finding("", "alignment", "warning", "", sentence)
    best, row = ranked[0], scores.row(ranked[0])
    aside = ", controls aside" if scores.layers.r_validation.max() > row.r_validation else ""
    sentence = f"{layer_name(best)} predicts best{aside}: r = {interval(scores.estimate(best), 'r')}"
    yield Finding(best.model, "best", "best", best.layer, sentence + _share_explained(scores, best))
    if len(ranked) > 1:
        yield _lead(scores, best, ranked[1], margin)
    for key in ranked:
        if key.variant == "trained":
            yield _ladder(scores, key, margin)


def _share_explained(scores: Scores, best: Key) -> str:
    """The end of the headline: the share, or why there is none though images were repeated."""
    row, flags = scores.row(best), scores.neurons.noise_flag[scores.scored]
    if np.isfinite(row.feve):
        without = f", leaving out {plural(count, 'drifting neuron')}" if (count := (flags == "drifting").sum()) else ""
        share = f"{row.feve:.0%} of the explainable variance [{row.feve_low:.0%}, {row.feve_high:.0%}]"
        return f", which explains {share}{without}.".replace("-", "\N{MINUS SIGN}")
    if (flags == "no_repeats").all():
        return "."
    why = "the repeats measure the noise too poorly, as when they barely agree or responses drift between them"
    if (flags == "drifting").any() and not (flags == "ok").any():
        why = "responses drift too much from repeat to repeat for their noise to be measured"
    return f". Its share of the explainable variance is withheld: {why}."


def _lead(scores: Scores, best: Key, second: Key, margin: float) -> Finding:
    """The pair was chosen on validation images, so this is one test and needs no correction."""
    lead = scores.estimate(best) - scores.estimate(second)
    outcome = judge([lead], margin).outcome.iloc[0]
    verdict = {
        "higher": "That lead holds on the test images",
        "lower": "On the test images it is behind",
        "equivalent": f"The two are equivalent within {margin:g}",
        "inconclusive": "The data cannot tell whether they differ",
    }[outcome]
    sentence = f"Next is {layer_name(second)}. {verdict}: the difference in r is {interval(lead)}."
    return Finding(second.model, "lead", outcome, second.layer, sentence)


def shallowest_as_good(scores: Scores, best: Key, margin: float) -> tuple[Key, bool]:
    """The first layer that is within the margin of the best, and whether all before it are shown to be worse."""
    keys = scores.keys_of_run(best)
    gaps = [scores.estimate(key) - scores.estimate(best) for key in keys[: keys.index(best) + 1]]
    place = next((n for n, gap in enumerate(gaps) if gap.p_above(-margin) < ALPHA), len(gaps) - 1)
    return keys[place], bool((judge(gaps[:place], margin).outcome == "lower").all())


def _ladder(scores: Scores, best: Key, margin: float) -> Finding:
    enough, settled = shallowest_as_good(scores, best, margin)
    stages, rungs = int(scores.row(enough).stages), scores.run_of(best)
    sentence = f"{model_name(best.model)}: the score levels off at {plural(stages, 'stage')}"
    if stages == rungs.stages.max() and settled:
        sentence = f"{model_name(best.model)}: the deepest core, of {plural(stages, 'stage')}, is the best"
    if stages > rungs.stages.min():
        gain = scores.estimate(enough) - scores.estimate(key_of(rungs.iloc[0]))
        sentence += f", {interval(gain)} above the shallowest"
    sentence += "." if settled else ". The data cannot rule out that fewer stages would do."
    return Finding(best.model, "ladder", "settled" if settled else "inconclusive", enough.layer, sentence)
