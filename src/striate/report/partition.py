"""What each model explains that another does not."""

from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from striate.features.source import ADAPTED
from striate.inference.words import model_name
from striate.report import style
from striate.report.materials import Materials
from striate.report.style import COLOURS, GREY, Drawing

_SHARES = {
    "unique": ("first only", COLOURS[0]),
    "shared": ("shared", GREY),
    "second_unique": ("second only", COLOURS[1]),
}
_MOST_PAIRS = 10


def _name(model: str, variant: str) -> str:
    return model_name(model) + (" (adapted)" if variant == ADAPTED else "")


def plot_partition(materials: Materials) -> Drawing:
    table, shown = materials.table("partition"), materials.spec.shown
    if len(table):
        table = table[table.model.isin(shown) & table.second_model.isin(shown)]
    if table.empty:
        return style.nothing("Not applicable: it takes two models.")
    # Each pair is listed both ways round, first with the better model first.
    pairs = table.iloc[::2][:_MOST_PAIRS]
    figure = Figure((style.PAGE_WIDTH, 1 + 0.5 * len(pairs)), layout="constrained")
    ax = figure.subplots()
    for offset, (name, (label, colour)) in zip((-0.26, 0, 0.26), _SHARES.items(), strict=True):
        places = np.arange(len(pairs)) + offset
        ax.barh(places, 100 * pairs[name], 0.24, color=colour, label=label)
        ax.hlines(places, 100 * pairs[f"{name}_low"], 100 * pairs[f"{name}_high"], color="black", lw=0.7)
    names = [
        fill(f"{_name(pair.model, pair.variant)} and {_name(pair.second_model, pair.second_variant)}", 30)
        for pair in pairs.itertuples()
    ]
    ax.set_yticks(range(len(pairs)), names)
    ax.axvline(0, color=GREY, lw=0.7)
    ax.set(xlabel="Variance of the mean responses explained (%)", ylim=(len(pairs) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=3)
    caption = (
        "For each pair of models at their best layers: the variance that only the first predicts, that both do, and "
        "that only the second does. Means over neurons, with 95% intervals."
    )
    if len(table) > 2 * _MOST_PAIRS:
        caption += " tables/partition.csv has the other pairs."
    return Drawing(figure, pairs, caption)
