"""Whether a network's best layer says anything about depth. docs/statistics.md gives each rule."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import pandas as pd

from striate.features.source import ADAPTED
from striate.inference.findings import shallowest_as_good
from striate.inference.scores import Key, Scores, key_of
from striate.inference.significance import judge
from striate.inference.words import KNOWN_DEPTH, Finding, interval, run_name
from striate.scoring.bootstrap import ALPHA, Estimate
from striate.stimuli.geometry import FieldScale
from striate.study.schema import Selection

Answer = tuple[str, str]  # an outcome, and a sentence
UNTRAINED = "the untrained network"
_ONE_STAGE = ("one_stage_simple", "one_stage_complex")


class Gain(NamedTuple):
    """From a curve's first layer to its own peak, which is chosen on validation images."""

    peak: str
    estimate: Estimate


def curve_name(name: str) -> str:
    """For a key of `Audit.gains`."""
    return f"simulated {KNOWN_DEPTH[name]}" if name in KNOWN_DEPTH else name.replace("recorded", "the study's neurons")


class Audit:
    def __init__(self, scores: Scores, model: str, margin: float, scale: FieldScale) -> None:
        assert scores.resamples
        self.scores, self.resamples, self.margin, self.scale = scores, scores.resamples, margin, scale
        rows = scores.matching(Selection(model=model))
        self.peaks = rows[rows.best].sort_values("size")
        # Of the input sizes that have the most controls, the one that is best on validation images.
        own = self.resamples.rows
        own = own[(own.model == model) & (own.variant != ADAPTED)]
        several = self.peaks["size"].isin(rows["size"][rows["size"].duplicated()])
        controls = own[own.analysis.isin(["main", "tuned", "known_depth"])].drop_duplicates(
            ["size", "variant", "analysis"]
        )
        ranked = self.peaks.assign(controls=self.peaks["size"].map(controls.groupby("size").size()))[several]
        self.peak = key_of(ranked.sort_values(["controls", "r_validation"], ascending=False).iloc[0])

    def findings(self) -> Iterator[Finding]:
        for question in ("depth", "shallowest", "input_size", "training", "one_relu", "penalty"):
            outcome, sentence = getattr(self, question)()
            yield Finding(self.peak.model, question, outcome, self.peak.layer, sentence)

    def curve(self, analysis: str = "main", group: str = "", variant: str | None = None) -> pd.DataFrame:
        model, own, size, _ = self.peak
        return self.resamples.table(analysis, model=model, variant=variant or own, size=size, group=group)

    def _at_peak(self, curve: pd.DataFrame) -> Estimate:
        peak = curve.loc[curve.best.idxmax()]
        return self.resamples.chosen(key_of(peak), peak.analysis, peak.group)

    def gains(self) -> dict[str, Gain]:
        """The recorded neurons' gain, and then each control's."""
        curves = {"recorded": self.curve()}
        if self.peak.variant == "pretrained":
            untrained = self.curve(variant="random")
            # Over other layers, its gain would be another quantity.
            curves[UNTRAINED] = untrained if list(untrained.layer) == list(curves["recorded"].layer) else untrained[:0]
        curves |= {kind: self.curve("known_depth", kind) for kind in KNOWN_DEPTH}
        return {
            name: Gain(curve.layer[curve.best.idxmax()], self._at_peak(curve) - self.resamples.at(curve.index[0]))
            for name, curve in curves.items()
            if len(curve)
        }

    def _excesses(self, gains: dict[str, Gain]) -> dict[str, Estimate]:
        """How far the recorded neurons exceed each shallow explanation, by its description."""
        excesses = {}
        for name in (UNTRAINED, *_ONE_STAGE):
            if gain := gains.get(name):
                words = f"{curve_name(name)} (gain {gain.estimate.value:.3f}, peak {gain.peak})"
                excesses[words] = gains["recorded"].estimate - gain.estimate
        for model in self.scores.layers.model[self.scores.layers.layer == "pyramid"].unique():
            if best := self.scores.best(Selection(model=model)):
                gabor = self.scores.chosen(best)
                excesses[f"the Gabor model (r {gabor.value:.3f})"] = self.scores.chosen(self.peak) - gabor
        return excesses

    def depth(self) -> Answer:
        gains, first = self.gains(), self.curve().layer.iloc[0]
        start = f"{run_name(*self.peak[:2])}, peaks at {self.peak.layer} at {self.peak.size} px"
        if self.peak.layer == first:
            return "no evidence of depth", f"{start}, the first layer fitted, which is no evidence of depth."
        rivals = {f"{first} itself": gains["recorded"].estimate} | self._excesses(gains)
        start += f", {interval(gains['recorded'].estimate)} above {first}"
        if matched := [name for name, excess in rivals.items() if excess.interval()[1] < self.margin]:
            return "no evidence of depth", f"{start}. That is no evidence of depth: it is matched by {_and(matched)}."
        if unsure := [name for name, excess in rivals.items() if not excess.interval()[0] > 0]:
            return (
                "inconclusive",
                f"{start}. Whether that shows depth is inconclusive: it does not clearly exceed {_and(unsure)}.",
            )
        if self.peak.variant != "pretrained":
            return "inconclusive", f"{start}. An untrained network alone cannot show depth."
        needed = {UNTRAINED: '"controls: [random]" with the same layers', _ONE_STAGE[0]: '"audit: {known_depth: 16}"'}
        if missing := [setting for name, setting in needed.items() if name not in gains]:
            return "inconclusive", f"{start}. To tell whether that shows depth, add {_and(missing)}."
        return "evidence of depth", f"{start}. That is evidence of depth: it exceeds {_and(list(rivals)[1:])}."

    def shallowest(self) -> Answer:
        key, settled = shallowest_as_good(self.scores, self.peak, self.margin)
        sentence = f"The shallowest layer shown to be within {self.margin:g} of the best is {key.layer}"
        sentence += " itself" * (key == self.peak)
        if settled:
            return "settled", f"{sentence}."
        return "inconclusive", f"{sentence}; a shallower one may be too."

    def input_size(self) -> Answer:
        peaks = [key_of(row) for _, row in self.peaks.iterrows()]
        if len(peaks) < 2:
            return "not run", 'Only one input size was run. Add "sizes" to see whether the peak moves with it.'
        run = {key.size: set(self.scores.run_of(key).layer) for key in peaks}
        moved = [
            (own, own._replace(layer=other.layer)) for own, other in permutations(peaks, 2) if other.layer != own.layer
        ]
        gaps = [
            self.scores.estimate(other) - self.scores.estimate(own)
            for own, other in moved
            if other.layer in run[own.size]
        ]
        outcome = self._movement(gaps, len(gaps) == len(moved))
        where = ", ".join(f"{key.layer} at {key.size} px{self._field(key)}" for key in peaks)
        verb = {"moves": "moves with", "stays": "does not depend on", "inconclusive": "may or may not move with"}
        return outcome, f"The peak {verb[outcome]} the input size: {where}."

    def _field(self, key: Key) -> str:
        pixels = self.scores.row(key).receptive_field
        return (
            "" if pd.isna(pixels) else f" (receptive field {self.scale.extent(pixels, key.size):.3g} {self.scale.unit})"
        )

    def _movement(self, gaps: list[Estimate], complete: bool = True) -> str:
        """Each gap is one condition's peak, scored under another, less that condition's own peak."""
        if (judge(gaps, self.margin).outcome == "lower").any():
            return "moves"
        return "stays" if complete and all(gap.p_above(-self.margin) < ALPHA for gap in gaps) else "inconclusive"

    def _between_peaks(self, first: str, second: str) -> tuple[str, str, pd.Series, pd.Series] | None:
        curves = self.curve(variant=first), self.curve(variant=second)
        if any(curve.empty for curve in curves):
            return None
        gap = self._at_peak(curves[0]) - self._at_peak(curves[1])
        one, other = (self.scores.best_row(key_of(curve.loc[curve.best.idxmax()])) for curve in curves)
        return judge([gap], self.margin).outcome.iloc[0], interval(gap), one, other

    def training(self) -> Answer:
        if (found := self._between_peaks("pretrained", "random")) is None:
            return "not run", 'Comparing trained with untrained needs both weights and "controls: [random]".'
        outcome, gap, _, untrained = found
        return outcome, f"Training changes the best r by {gap}. Untrained, the peak is {untrained.layer}."

    def one_relu(self) -> Answer:
        if (found := self._between_peaks("single_relu", "random")) is None:
            return "not run", "The single-ReLU control was not run beside the untrained network."
        outcome, gap, single, full = found
        return outcome, (
            f"With one ReLU, the untrained network peaks at {single.layer} with r {single.r:.3f}, against "
            f"{full.r:.3f} with all of them: a change of {gap}."
        )

    def penalty(self) -> Answer:
        tuned = self.curve("tuned")
        if tuned.empty:
            return (
                "not run",
                'If you fix a penalty, "audit: {tuned_penalty: true}" shows whether tuning it moves the peak.',
            )
        peak = tuned.loc[tuned.best.idxmax()]
        outcome = self._movement([self.resamples.of(self.peak, "tuned") - self.resamples.of(key_of(peak), "tuned")])
        verb = {"moves": "moves", "stays": "does not move", "inconclusive": "may or may not move"}[outcome]
        then = f"it is then {peak.layer}, with r {self._at_peak(tuned).value:.3f}"
        return outcome, f"The peak {verb} when each neuron's penalty is tuned: {then}."


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
