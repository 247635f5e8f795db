"""All cells under a movie: state over time, scores by depth, and models against each other."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.inference.words import model_name
from striate.report import style
from striate.report.movie_materials import MovieMaterials
from striate.report.style import COLOURS, GREY, Drawing
from striate.study.movie import STATE_REPEATS

R2 = "r\N{SUPERSCRIPT TWO}"
_MOST_NAMED = 40


def plot_state(materials: MovieMaterials) -> Drawing:
    state = materials.state
    assert state is not None
    figure, (ax,) = style.panels([20], 2.4)
    for colour, (session, rows) in zip(cycle(COLOURS), state.groupby("session")):
        ax.plot(rows.first_repeat + (STATE_REPEATS + 1) / 2, rows.oracle_r2, color=colour, label=str(session)[:20])
    ax.set(xlabel="Repeat", ylabel=f"Oracle {R2}, mean over cells", ylim=(0, None))
    if state.session.nunique() > 1:
        figure.legend(title="Session", loc="outside right center")
    caption = f"Cortical state: how well two halves of a sliding window of {STATE_REPEATS} repeats agree."
    return Drawing(figure, state, caption)


def plot_by_depth(materials: MovieMaterials) -> Drawing:
    population = materials.population
    neurons, models = population.neurons, population.models
    keys = [name for name in ("session", "depth") if name in neurons]
    order = neurons.sort_values(keys, kind="stable").index
    titles = {"r2": f"{R2} with the PSTH", "auc_repeats": "AUC, repeated clip"} if population.has_repeats else {}
    titles["auc"] = "AUC, test blocks"
    height = float(np.clip(1.1 + 0.07 * len(order) * len(models), 1.6, 9.5))
    figure = Figure((1.4 + 1.93 * len(titles), height), layout="constrained")
    axes, places, numbers = (figure.subplots(1, len(titles), sharey=True, squeeze=False)[0], np.arange(len(order)), [])
    for ax, (score, title) in zip(axes, titles.items(), strict=True):
        chance = 0 if score == "r2" else 0.5
        if score != "auc":
            oracle = population.of("oracle", score)[order]
            ax.barh(places, oracle - chance, 0.9, chance, color="#dcdcdc", label="Oracle")
            numbers.append(pd.DataFrame({"score": score, "model": "oracle", "value": oracle}))
        for number, (colour, model) in enumerate(zip(cycle(COLOURS), models)):
            value, spread = (population.of(model, name)[order] for name in (score, f"{score}_sd"))
            shifted = places + 0.8 * ((number + 0.5) / len(models) - 0.5)
            ax.barh(
                shifted,
                value - chance,
                0.8 / len(models),
                chance,
                xerr=spread.fillna(0),
                color=colour,
                error_kw={"lw": 0.4},
                label=model_name(model),
            )
            numbers.append(pd.DataFrame({"score": score, "model": model, "value": value, "sd": spread}))
        ax.axvline(chance, color="black", lw=0.6)
        ax.set(xlabel=title, ylim=(len(order) - 0.4, -0.6))
        if "session" in neurons:
            for edge in np.flatnonzero(neurons.session[order].ne(neurons.session[order].shift()))[1:]:
                ax.axhline(edge - 0.5, color=GREY, lw=0.5)
    named = slice(None, None, -(-len(order) // _MOST_NAMED))
    depths = neurons.depth[order].map(" ({:g})".format) if "depth" in neurons else ""
    axes[0].set_yticks(places[named], (order.to_series().str[:16] + depths)[named])
    axes[0].set_ylabel("Cell (depth)" if "depth" in neurons else "Cell")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=min(4, 1 + len(titles)))
    caption = "Each cell's scores, with the SD over folds" + (f", in order of {' and '.join(keys)}." if keys else ".")
    return Drawing(
        figure, pd.concat(numbers).reset_index(), caption + " The oracle stands behind." * population.has_repeats
    )


def _against(ax: Axes, points: pd.DataFrame, x: str, y: str, title: str) -> pd.DataFrame:
    low, high = min(0.5, points[["x", "y"]].min().min()) - 0.02, points[["x", "y"]].max().max() + 0.02
    ax.plot((low, high), (low, high), color=GREY, lw=0.7)
    for colour, (group, rows) in zip(cycle(COLOURS), points.groupby("group", sort=title != "By model")):
        ax.scatter(rows.x, rows.y, 10, colour, alpha=0.8, linewidths=0, label=str(group)[:24])
    ax.set(xlabel=x, ylabel=y, xlim=(low, high), ylim=(low, high), box_aspect=1, title=title)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, handletextpad=0, columnspacing=0.5)
    return points.reset_index().assign(panel=title, x_is=x, y_is=y)


def plot_comparisons(materials: MovieMaterials) -> Drawing:
    population = materials.population
    models, neurons = population.models, population.neurons
    first = "rbf_svm" if "rbf_svm" in models else models[-1]
    others = [model for model in sorted(models, key=lambda model: model != "linear") if model != first]
    figure, axes = style.panels([14] * (bool(others) + 2 * population.has_repeats), 3.1)
    free, numbers, caption = iter(axes), [], "One point a cell."

    def labels(name: str) -> pd.Series | str:
        return neurons[name].fillna("unknown") if name in neurons else "all cells"

    if others:
        points = pd.DataFrame({"x": population.of(others[0]), "y": population.of(first), "group": labels("layer")})
        numbers.append(
            _against(next(free), points, f"{model_name(others[0])} AUC", f"{model_name(first)} AUC", "By layer")
        )
        caption += " The two models are compared on the test blocks."
    if population.has_repeats:
        oracle = population.of("oracle")
        each = {
            m: pd.DataFrame({"x": oracle, "y": population.of(m, "auc_repeats"), "group": model_name(m)}) for m in models
        }
        numbers.append(_against(next(free), pd.concat(each.values()), "Oracle AUC", "Model AUC", "By model"))
        by_session = each[first].assign(group=labels("session"))
        numbers.append(_against(next(free), by_session, "Oracle AUC", f"{model_name(first)} AUC", "By session"))
        caption += " Models meet the oracle on single trials of the repeated clip."
    return Drawing(figure, pd.concat(numbers), caption)
