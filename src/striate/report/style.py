"""The look of every figure, and the words that stand for models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import ascii_uppercase
from textwrap import fill
from typing import NamedTuple

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.storage import replacing

PAGE_WIDTH = 7.2  # inches: two journal columns
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
GREY = "#6b6b6b"
R_LABEL = "Mean correlation on test images (r)"

_MODELS = {
    "pixels": "Pixels",
    "gabor": "Gabor",
    "vgg16": "VGG-16",
    "vgg19": "VGG-19",
    "vgg19_stride3": "VGG-19, stride 3",
    "vgg19_stride2x2": "VGG-19, two strides of 2",
    "alexnet": "AlexNet",
    "alexnet_modified": "Modified AlexNet",
}
_VARIANTS = {"pretrained": "trained", "random": "untrained", "single_relu": "untrained, one ReLU"}
_RC = {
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


def model_name(model: str) -> str:
    return _MODELS.get(model, model)


def variant_name(variant: str) -> str:
    words = variant.replace("saturated_", "saturation + ").replace("cross_", "cross-").replace("_", " ")
    return _VARIANTS.get(variant, words)


def run_name(model: str, variant: str) -> str:
    return model_name(model) + ("" if variant == "base" else f", {variant_name(variant)}")


@contextmanager
def house_style() -> Iterator[None]:
    """Starts from the defaults, so that a user's matplotlibrc changes nothing."""
    with mpl.style.context("default"), mpl.rc_context(dict(sns.axes_style("ticks")) | _RC):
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
            ax.set_ylim(min(low), max(high))


def placeholder(ax: Axes, title: str, reason: str) -> None:
    ax.set_title(title)
    ax.set(xticks=[], yticks=[], facecolor="#f3f3f3")
    ax.spines[:].set_visible(False)
    ax.text(
        0.5,
        0.5,
        fill(reason.replace("`", ""), 30),
        ha="center",
        va="center",
        color=GREY,
        transform=ax.transAxes,
    )


def save(figure: Figure, stem: Path, simulated: bool) -> list[Path]:
    if simulated:
        figure.suptitle("Simulated recording", x=0.995, ha="right", size=7, color=GREY, style="italic")
    paths = [stem.with_name(f"{stem.name}.{kind}") for kind in ("png", "pdf")]
    for path in paths:
        with replacing(path) as partial:
            figure.savefig(
                partial, dpi=200, metadata={"CreationDate": None} if path.suffix == ".pdf" else None
            )
    return paths
