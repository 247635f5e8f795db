"""A paper's claims against this study's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import pandas as pd
from scipy import stats

from striate.inference.comparisons import single_trials_against_lower_bound
from striate.inference.scores import Key, Scores
from striate.inference.significance import Paired, judge, neuron_tests, paired_t
from striate.inference.words import interval
from striate.scoring.bootstrap import ALPHA
from striate.study.schema import Selection

VALUE_TOLERANCE = 0.01
Claim = Mapping[str, Any]
Finding = tuple[str, bool]  # our result in words, and whether it agrees


class NotRun(Exception):
    """The study lacks what a claim is about."""


@dataclass(kw_only=True)
class Evidence:
    """A subclass has one method for each kind of claim."""

    used: list[Key] = field(default_factory=list)
    bootstrap: str = ""  # what the bootstrap says of the claim last judged


@dataclass
class LayerEvidence(Evidence):
    scores: Scores
    families: pd.DataFrame | None
    margin: float = 0.01

    def key(self, selection: Mapping[str, Any], **changes: str) -> Key:
        key = self.scores.best(Selection(**{**selection, **changes}))
        if key is None:
            raise NotRun
        self.used.append(key)
        return key

    def paired(self, first: Key, second: Key) -> Paired:
        return paired_t(self.scores.of(first), self.scores.of(second))

    def compared(self, first: Key, second: Key) -> Paired:
        """The paper takes p > 0.05 for "the same"; an equivalence test says whether that is shown."""
        if self.scores.resamples:
            gap = self.scores.estimate(first) - self.scores.estimate(second)
            self.bootstrap = f"{judge([gap], self.margin).outcome.iloc[0]}: {interval(gap)}"
        return self.paired(first, second)

    def value(self, claim: Claim) -> Finding:
        key = self.key(claim["of"])
        r = self.scores.row(key).r
        text = f"r {r:.4f}"
        if len(rivals := self.scores.matching(Selection(**claim["of"]))) > 1:
            text += f" at {key.layer} (test-set maximum {rivals.r.max():.4f})"
        return text, abs(r - claim["r"]) <= VALUE_TOLERANCE

    def best_layer(self, claim: Claim) -> Finding:
        ours, theirs = self.key(claim["of"]), self.key(claim["of"], layer=claim["layer"])
        run = self.scores.run_of(ours)
        if len(run) < 2:
            raise NotRun
        text = f"{ours.layer}, of {len(run)} (test-set maximum: {run.layer[run.best_on_test].item()})"
        if ours == theirs:
            return text, True
        test = self.compared(theirs, ours)
        return f"{text}; {theirs.layer} is {_in_words(test)}", not (test.significant and test.t < 0)

    def falling(self, claim: Claim) -> Finding:
        peak = self.key(claim["of"])
        layers = self.scores.run_of(peak).layer.tolist()
        later = [peak._replace(layer=layer) for layer in layers[layers.index(peak.layer) :]]
        if len(later) < 2:
            raise NotRun
        steps = [(after.layer, self.paired(after, before)) for before, after in pairwise(later)]
        rises = [layer for layer, test in steps if test.significant and test.t > 0]
        falls = self.paired(later[-1], peak).difference < 0
        text = f"rises at {', '.join(rises)}" if rises else "falls" if falls else "does not fall"
        return text, falls and not rises

    def difference(self, claim: Claim) -> Finding:
        return _agreement(self.compared(self.key(claim["of"]), self.key(claim["against"])), claim)

    def neuron_counts(self, claim: Claim) -> Finding:
        first, second = (self.scores.of(self.key(claim[side])) for side in ("of", "against"))
        better, worse = map(int, neuron_tests(first, second, self.scores.neurons.n_test)[["better", "worse"]].sum())
        more_are_better = better > worse and stats.binomtest(better, better + worse).pvalue < ALPHA
        return f"{better} better, {worse} worse", more_are_better

    def ceiling(self, claim: Claim) -> Finding:
        bound = self.scores.neurons.loc[self.scores.scored, claim["bound"]].dropna()
        return _mean_near(bound, claim)

    def single_trial(self, claim: Claim) -> Finding:
        return _mean_near(single_trials_against_lower_bound(self.scores, self.key(claim["of"]))[0], claim)

    def below_lower_bound(self, claim: Claim) -> Finding:
        r, test = single_trials_against_lower_bound(self.scores, self.key(claim["of"]))
        if r.empty:
            raise NotRun
        return _agreement(test, claim)

    def gaussian(self, claim: Claim) -> Finding:
        key = self.key(claim["of"])
        if self.families is None or (rows := self.families.merge(pd.DataFrame([key]))).empty:
            raise NotRun
        row = rows.iloc[0]
        self.bootstrap = f"{row.outcome}: {row.difference:.3f} [{row.difference_low:.3f}, {row.difference_high:.3f}]"
        return f"r {row.r_gaussian:.4f} against {row.r:.4f}", abs(row.difference) <= VALUE_TOLERANCE


def _in_words(test: Paired) -> str:
    return f"{'above' if test.t > 0 else 'below'}, t {abs(test.t):.2f}" + ("" if test.significant else " (n.s.)")


def _agreement(test: Paired, claim: Claim) -> Finding:
    same_sign = (test.t > 0) == (claim["direction"] == "above")
    return _in_words(test), same_sign and test.significant == claim["significant"]


def _mean_near(values: pd.Series, claim: Claim) -> Finding:
    if values.empty:
        raise NotRun
    return f"r {values.mean():.4f} ({len(values)} neurons)", abs(values.mean() - claim["r"]) <= VALUE_TOLERANCE


def _published(claim: Claim) -> str:
    if "direction" in claim:
        t = f", t {claim['t']}" if "t" in claim else ""
        return claim["direction"] + t + ("" if claim["significant"] else " (n.s.)")
    return f"r {claim['r']:.4f}" if "r" in claim else claim.get("published") or claim["layer"]


def judge_claims(
    published: Mapping[str, Any], evidence: Evidence, same_recording: bool, departures: Sequence[str] = ()
) -> pd.DataFrame:
    """`departures` are the study's settings that differ from the paper's."""
    rows = []
    for claim in published["claims"]:
        evidence.used, evidence.bootstrap = [], ""
        try:
            ours, agrees = getattr(evidence, claim["kind"])(claim)
            verdict = "holds" if agrees else "differs"
        except NotRun:
            ours, verdict = "", "not run"
        ran = verdict != "not run"
        weights = [published["departures"].get(f"{key.model} {key.variant}") for key in evidence.used]
        bearing = dict.fromkeys(filter(None, [*weights, *departures] if evidence.used and ran else []))
        rows.append(
            {
                "where": claim["where"],
                "claim": claim["claim"],
                "published": _published(claim),
                "ours": ours,
                "verdict": verdict if same_recording or not ran else "not comparable",
                "bootstrap": evidence.bootstrap,
                "departures": "; ".join(bearing),
            }
        )
    return pd.DataFrame(rows)
