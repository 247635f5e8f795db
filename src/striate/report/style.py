"""The look of every figure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import ascii_uppercase
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.storage import replacing, write_text
from striate.tables import write_table

PAGE_WIDTH = 7.2  # inches: two journal columns
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
GREY = "#6b6b6b"
R_LABEL = "Mean correlation on test images (r)"

_RC: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.labelsize": 7.5,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.7,
    "ytick.major.width": 0.7,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "font.sans-serif": ["DejaVu Sans"],
    "pdf.fonttype": 42,  # text that journals can edit
    "text.parse_math": False,  # a dollar sign in a user's name is not TeX
}


class Drawing(NamedTuple):
    figure: Figure
    numbers: pd.DataFrame
    caption: str


@contextmanager
def house_style() -> Iterator[None]:
    """Starts from the defaults, so that a user's matplotlibrc changes nothing."""
    with matplotlib.style.context(["default", _RC]):
        yield


def panels(widths: Sequence[float], height: float = 2.5, per_row: float = 44) -> tuple[Figure, list[Axes]]:
    """Lettered panels whose widths are in these proportions, wrapped into rows of `per_row` units."""
    rows: list[list[float]] = [[]]
    for width in widths:
        if rows[-1] and sum(rows[-1]) + width > per_row:
            rows.append([])
        rows[-1].append(width)
    widest = min(per_row, max(map(sum, rows)))
    figure = Figure((PAGE_WIDTH * min(1, 0.35 + widest / per_row), height * len(rows)), layout="constrained")
    axes: list[Axes] = []
    for part, row in zip(figure.subfigures(len(rows), squeeze=False).flat, rows, strict=True):
        spare = [widest - sum(row)] if sum(row) < 0.75 * widest else []
        grid = part.add_gridspec(1, len(row + spare), width_ratios=row + spare)
        axes += [part.add_subplot(grid[column]) for column in range(len(row))]
    for letter, ax in zip(ascii_uppercase, axes if len(axes) > 1 else [], strict=False):
        ax.annotate(letter, (0, 1), (-16, 6), "axes fraction", "offset points", weight="bold", size=9)
    return figure, axes


def share_scale(axes: Sequence[Axes]) -> None:
    drawn = [ax for ax in axes if ax.has_data()]
    if drawn:
        low, high = zip(*(ax.get_ylim() for ax in drawn), strict=True)
        for ax in drawn:
            ax.set_ylim(min(low), max(high) + 0.03 * (max(high) - min(low)))  # room for a ring


def legend(ax: Axes) -> None:
    """Below the data, in room made for it."""
    entries = len(ax.get_legend_handles_labels()[0])
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.075 * entries * (high - low), high)
    ax.legend(loc="lower left", handlelength=2.6, labelspacing=0.25, borderaxespad=0.2)


def placeholder(ax: Axes, title: str, reason: str) -> None:
    ax.set_title(title)
    ax.set(xticks=[], yticks=[], facecolor="#f3f3f3")
    ax.spines[:].set_visible(False)
    ax.text(0.5, 0.5, fill(reason.replace("`", ""), 30), ha="center", va="center", color=GREY, transform=ax.transAxes)


def nothing(reason: str) -> Drawing:
    figure, (ax,) = panels([12], 1.5)
    placeholder(ax, "", reason)
    return Drawing(figure, pd.DataFrame(), reason)


def save(drawing: Drawing, png: Path, simulated: bool) -> None:
    """Beside the PNG go a PDF, the numbers and the caption."""
    figure, numbers, caption = drawing
    if simulated:
        figure.suptitle("Simulated recording", x=0.995, ha="right", size=7, color=GREY, style="italic")
    for path in (png, png.with_suffix(".pdf")):
        with replacing(path) as partial:
            figure.savefig(partial, dpi=200, metadata={"CreationDate": None} if path.suffix == ".pdf" else None)
    write_table(numbers if len(numbers) else pd.DataFrame({"note": ["not run"]}), png.with_suffix(".csv"), simulated)
    write_text(png.with_suffix(".txt"), caption)
