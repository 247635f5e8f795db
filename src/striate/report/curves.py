"""Score against layer: for each model, input size or control."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from striate.features.source import ADAPTED
from striate.inference.scores import Key, Scores
from striate.inference.significance import paired_t
from striate.inference.words import model_name, run_name, variant_name
from striate.report import style
from striate.report.materials import Materials, Omitted
from striate.report.style import COLOURS, GREY, Drawing
from striate.study.schema import Figure, Selection

RING = "A ring marks the layer chosen on validation images."


def why_missing(selection: Selection, omitted: Omitted) -> str:
    reasons = [o["why"] for o in omitted if o["model"] == selection.model and o["why"].startswith("not run")]
    return (reasons[0] if reasons else "not run: it is not among this study's models.").replace("not", "Not", 1)


def _curve(ax: Axes, rows: pd.DataFrame, order: list[str], error: str = "r_sem", **look: Any) -> None:
    places = np.array([order.index(layer) for layer in rows.layer])
    ax.errorbar(places, rows.r, rows[error].fillna(0), marker="o", elinewidth=0.7, **look)
    ring_best(ax, places, rows, look["color"])


def ring_best(ax: Axes, places: np.ndarray, rows: pd.DataFrame, colour: str) -> None:
    best = rows.best.to_numpy()
    ax.plot(places[best], rows.r[best], "o", ms=7, mfc="none", mew=0.8, color=colour)


def band(ax: Axes, x: Any, rows: pd.DataFrame, label: str, **look: Any) -> None:
    ax.fill_between(x, rows.r_low, rows.r_high, color=look["color"], alpha=0.12, lw=0)
    ax.plot(x, rows.r, marker="o", label=label, **look)
    ring_best(ax, np.asarray(x), rows, look["color"])


def layer_axis(ax: Axes, order: list[str], title: str, width: int = 0) -> None:
    ax.set_xticks(range(len(order)), order, rotation=60, ha="right", rotation_mode="anchor")
    ax.set(xlim=(-0.7, len(order) - 0.3), title=fill(title, max(14, width, 3 * len(order) + 8), break_long_words=False))
    if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        ax.set_ylabel(style.R_LABEL)


def _order(rows: pd.DataFrame) -> list[str]:
    """Layers in the network's order: that of the run with the most, then any that it lacks."""
    runs = sorted((run for _, run in rows.groupby(["variant", "size"])), key=len, reverse=True)
    merged = pd.concat(runs).drop_duplicates("layer")
    if merged.receptive_field.notna().all():
        merged = merged.sort_values("receptive_field", kind="stable")
    return merged.layer.tolist()


def draw_ceiling(axes: Sequence[Axes], scores: Scores) -> str:
    """Draw the true ceiling where repeats allow it, then put all panels on one scale."""
    ceiling = scores.ceiling
    for ax in axes if np.isfinite(ceiling) else ():
        if ax.has_data():
            low, high = ax.get_ylim()
            ax.axhline(ceiling, color=GREY, ls=":", lw=0.8)
            ax.set_ylim(low, max(high, ceiling + 0.04 * (ceiling - low)))
    style.share_scale(axes)
    return f" Dotted: the noise ceiling, the r of a perfect model ({ceiling:.3f})." if np.isfinite(ceiling) else ""


def _chosen_run(scores: Scores, selection: Selection) -> pd.DataFrame:
    """A network's layers; for a hand-built model, whose layers are parameters, each variant's best."""
    best = scores.best(selection)
    if best is None:
        return pd.DataFrame()
    if best.variant in ("pretrained", "random", "single_relu", "precomputed", "trained"):
        return scores.run_of(best)
    rows = scores.matching(selection.model_copy(update={"size": best.size}))
    return rows[rows.best]


def plot_layers(materials: Materials) -> Drawing:
    scores, spec, omitted = materials.scores, materials.spec, materials.omitted
    runs = [_chosen_run(scores, selection) for selection in spec.models]
    figure, axes = style.panels([len(rows) + 3 if len(rows) else 12 for rows in runs] + [11] * bool(spec.scatter), 2.8)
    for number, (ax, selection, rows) in enumerate(zip(axes, spec.models, runs, strict=False)):
        name, colour = model_name(selection.model), COLOURS[number % len(COLOURS)]
        if rows.empty:
            style.placeholder(ax, name, why_missing(selection, omitted))
        elif rows.variant.nunique() > 1:
            variants = [variant_name(variant).replace("saturation +", "sat. +") for variant in rows.variant]
            chosen = rows.assign(layer=variants, best=rows.r_validation == rows.r_validation.max())
            _curve(ax, chosen, variants, color=colour, ls="none")
            layer_axis(ax, variants, f"{name}, {rows['size'].iloc[0]} px")
        else:
            _curve(ax, rows, rows.layer.tolist(), color=colour)
            title = run_name(selection.model, rows.variant.iloc[0]) + f", {rows['size'].iloc[0]} px" * bool(
                rows["size"].iloc[0]
            )
            layer_axis(ax, rows.layer.tolist(), title)
    caption = f"Mean r by layer, with the SEM over {len(scores.scored):,} neurons. {RING}"
    caption += draw_ceiling(axes[: len(runs)], scores)
    if spec.scatter:
        points, sentence = _scatter(axes[-1], scores, spec.scatter, omitted)
        runs, caption = [*runs, points], caption + sentence
    return Drawing(figure, pd.concat(runs), caption)


def _scatter(ax: Axes, scores: Scores, pair: Sequence[Selection], omitted: Omitted) -> tuple[pd.DataFrame, str]:
    keys: list[Key] = []
    for selection in pair:
        if (key := scores.best(selection)) is None:
            style.placeholder(ax, model_name(selection.model), why_missing(selection, omitted))
            return pd.DataFrame(), ""
        keys.append(key)
    x, y = map(scores.of, keys)
    limits = min(0, x.min(), y.min()) - 0.03, min(1.0, max(x.max(), y.max()) + 0.05)
    ax.plot(limits, limits, color=GREY, lw=0.7)
    ax.scatter(x, y, s=7, color=COLOURS[0], alpha=0.7, linewidths=0)
    first, second = (fill(f"{run_name(key.model, key.variant)}, {key.layer} (r)", 36) for key in keys)
    ax.set(xlim=limits, ylim=limits, xlabel=first, ylabel=second, title="Single neurons", box_aspect=1)
    test = paired_t(y, x)
    points = [pd.DataFrame({**key._asdict(), "neuron": x.index, "r": scores.of(key).to_numpy()}) for key in keys]
    return pd.concat(points), f" Last panel: one point a neuron; t({test.df}) = {test.t:.2f}, p = {test.p:.2g}."


def _plot_groups(
    spec: Figure, groups: Sequence[pd.DataFrame], omitted: Omitted, by: str, error: str
) -> tuple[Any, list[Axes]]:
    looks: dict[Any, dict[str, Any]] = {
        "pretrained": {"color": GREY},
        "random": {"color": COLOURS[1]},
        "single_relu": {"color": COLOURS[1], "ls": "--", "mfc": "white"},
    }
    figure, axes = style.panels([max(8, rows.layer.nunique()) + 2 for rows in groups], 2.8, 46)
    for ax, selection, rows in zip(axes, spec.models, groups, strict=True):
        if rows.empty:
            style.placeholder(ax, model_name(selection.model), why_missing(selection, omitted))
            continue
        order = _order(rows)
        for number, (value, curve) in enumerate(rows.groupby(by)):
            label = f"{value} px" if by == "size" else variant_name(str(value))
            _curve(ax, curve, order, error, label=label, **looks.get(value, {"color": COLOURS[number % len(COLOURS)]}))
        first = rows.iloc[0]
        title = f"{model_name(first.model)}, {first['size']} px"
        layer_axis(ax, order, run_name(first.model, first.variant) if by == "size" else title)
        style.legend(ax)
    return figure, axes


def plot_sizes(materials: Materials) -> Drawing:
    scores, spec, omitted = materials.scores, materials.spec, materials.omitted
    groups = []
    for selection in spec.models:
        rows = scores.matching(selection)
        most_sizes = rows.groupby("variant", sort=False)["size"].nunique().idxmax() if len(rows) else None
        groups.append(rows[rows.variant == most_sizes])
    figure, axes = _plot_groups(spec, groups, omitted, "size", "r_sem")
    caption = f"Mean r by layer at each input size, with the SEM over neurons. {RING}"
    return Drawing(figure, pd.concat(groups), caption + draw_ceiling(axes, scores))


def plot_controls(materials: Materials) -> Drawing:
    scores, spec, omitted = materials.scores, materials.spec, materials.omitted
    groups = []
    for selection in spec.models:
        rows = scores.layers[(scores.layers.model == selection.model) & (scores.layers.variant != ADAPTED)]
        most_variants = rows.groupby("size", sort=False).variant.nunique().idxmax() if len(rows) else None
        groups.append(rows[rows["size"] == (selection.size or most_variants)])
    figure, axes = _plot_groups(spec, groups, omitted, "variant", "r_sem_over_seeds")
    numbers = pd.concat(groups)
    seeds = numbers.n_seeds.max() if len(numbers) else 0
    spread = f"Error bars are the SEM over {seeds} seeds." if seeds > 1 else "One seed, so there are no error bars."
    caption = f"Untrained networks (solid), and the same weights with a single ReLU (dashed). {spread} {RING}"
    return Drawing(figure, numbers, caption + draw_ceiling(axes, scores))
