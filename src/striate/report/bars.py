"""The best layer of each model, side by side."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from striate.inference.words import layer_name, model_name
from striate.report import style
from striate.report.materials import Materials
from striate.report.style import COLOURS, GREY, Drawing


def plot_best(materials: Materials) -> Drawing:
    scores, spec = materials.scores, materials.spec
    bars: list[tuple[str, pd.Series | None, str]] = []
    for number, selection in enumerate(spec.models):
        colour = COLOURS[number % len(COLOURS)]
        variants = scores.matching(selection, heads=True).variant.unique()
        if len(variants) == 0:
            bars.append((model_name(selection.model), None, colour))
        for variant in variants:
            key = scores.best(selection.model_copy(update={"variant": variant}))
            assert key
            bars.append((layer_name(key), scores.best_row(key), colour))

    figure = Canvas((style.PAGE_WIDTH, 0.9 + 0.22 * len(bars)), layout="constrained")
    ax = figure.subplots()
    for place, (_, row, colour) in enumerate(bars):
        if row is None:
            ax.annotate("not run", (0, place), (4, 0), textcoords="offset points", va="center", color=GREY)
            continue
        ax.barh(place, row.r, 0.7, xerr=np.nan_to_num(row.r_sem), color=colour, error_kw={"lw": 0.7})
        end = max(0, row.r + np.nan_to_num(row.r_sem))
        ax.annotate(f"{row.r:.3f}", (end, place), (4, 0), textcoords="offset points", va="center", size=6.5)
    caption = "Each model's best layer or parameters, chosen on validation images, with the SEM over neurons."
    if np.isfinite(ceiling := scores.ceiling):
        ax.axvline(ceiling, color=GREY, ls=":", lw=0.8)
        caption += f" Dotted: the noise ceiling ({ceiling:.3f})."
    ax.set_yticks(range(len(bars)), [name for name, _, _ in bars])
    ax.set(xlabel=style.R_LABEL, ylim=(len(bars) - 0.4, -0.6))
    ax.margins(x=0.12)
    return Drawing(figure, pd.DataFrame([row for _, row, _ in bars if row is not None]), caption)
