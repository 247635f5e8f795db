"""Score against the parameters of each Gabor variant."""

import pandas as pd
import seaborn as sns
from matplotlib.ticker import NullLocator

from striate.inference.scores import RUN
from striate.inference.words import model_name, variant_name
from striate.report import style
from striate.report.curves import why_missing
from striate.report.materials import Materials
from striate.report.style import GREY, Drawing


def plot_sweeps(materials: Materials) -> Drawing:
    scores, spec, omitted = materials.scores, materials.spec, materials.omitted
    numbers = pd.concat([scores.matching(selection) for selection in spec.models])
    sweeps = [rows.dropna(axis=1, how="all") for _, rows in numbers.groupby(RUN, sort=False)]
    sweeps = [rows for rows in sweeps if {"k", "c"} & set(rows)]
    figure, axes = style.panels([11] * max(1, len(sweeps)), 2.2)
    if not sweeps:
        style.placeholder(axes[0], "Parameter sweeps", why_missing(spec.models[0], omitted))
    alphas = sorted(numbers.alpha.dropna().unique()) if "alpha" in numbers else []
    colours = dict(zip(alphas, sns.color_palette("viridis", len(alphas)), strict=True))

    for ax, rows in zip(axes, sweeps, strict=False):
        first, axis = rows.iloc[0], "c" if "c" in rows else "k"
        for alpha, curve in rows.groupby("alpha") if "alpha" in rows else [(None, rows)]:
            ax.plot(curve[axis], curve.r, "o-", ms=2, lw=0.9, color=colours.get(alpha, "black"), label=alpha)
        ax.plot(rows[axis][rows.best], rows.r[rows.best], "o", ms=7, mfc="none", color=style.COLOURS[1])
        ax.plot(rows[axis][rows.best_on_test], rows.r[rows.best_on_test], "x", ms=4, color=style.COLOURS[1])
        base = numbers[
            (numbers.model == first.model) & (numbers["size"] == first["size"]) & (numbers.variant == "base")
        ]
        for r in base.r:
            ax.axhline(r, color=GREY, ls="--", lw=0.7)
        if axis == "c":
            ax.set_xscale("log")
            ticks = sorted(set(rows.c))
            ticks = ticks[:: -(-len(ticks) // 4)]
            ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            ax.xaxis.set_minor_locator(NullLocator())
        title = variant_name(first.variant).replace("+ ", "+\n").capitalize()
        if numbers.groupby(["model", "size"]).ngroups > 1:
            title += f"\n{model_name(first.model)}, {first['size']} px"
        ax.set(xlabel="Constant c" if axis == "c" else "Exponent k", title=title)
        if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            ax.set_ylabel("Mean test r")
    style.share_scale(axes)
    if alphas:
        lines = {line.get_label(): line for ax in axes for line in ax.get_legend_handles_labels()[0]}
        labels = sorted(lines, key=float)  # type: ignore[arg-type]
        names = [f"alpha {float(label):g}" for label in labels]  # type: ignore[arg-type]
        figure.legend([lines[label] for label in labels], names, loc="outside lower center", ncols=8)
    caption = (
        "Saturation and normalisation of the Gabor pyramid; alpha scales the surround. The ring is the choice "
        "made on validation images, the cross the test-set maximum, and the dashed line the base pyramid."
    )
    return Drawing(figure, numbers, caption)
