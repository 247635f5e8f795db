"""Example stimuli, with the crop that models see."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from striate.report.materials import Materials
from striate.report.style import COLOURS, Drawing
from striate.stimuli.geometry import crop_box

_ROWS, _COLUMNS = 3, 5


def _families(recording: xr.Dataset) -> np.ndarray | None:
    """Row numbers as a table of families by image type, if any family has every type."""
    if not {"family", "image_type"} <= set(recording.coords):
        return None
    labels = pd.DataFrame({name: recording[name].values for name in ("family", "image_type", "stimulus")})
    table = labels.pivot_table("stimulus", "family", "image_type", "first").dropna()
    table = table[sorted(table.columns, key=lambda name: name != "original")[:8]]
    return table.to_numpy(int) if len(table) else None


def plot_stimuli(materials: Materials) -> Drawing:
    recording, framing = materials.recording, materials.framing
    rng = np.random.default_rng(0)
    families = _families(recording)
    if families is None:
        count = min(_ROWS, recording.sizes["stimulus"] // _COLUMNS) * _COLUMNS
        shown = np.sort(rng.choice(recording.sizes["stimulus"], count, replace=False)).reshape(-1, _COLUMNS)
    else:
        shown = rng.permutation(families)[:_ROWS]
    images = recording.images[shown.ravel()].values.astype(float)
    images = (images - images.min()) / (np.ptp(images) or 1)
    rows, columns = crop_box(images.shape[1:], framing)

    aspect = np.clip(images.shape[1] / images.shape[2], 0.3, 2)
    figure = Figure((0.4 + 1.1 * shown.shape[1], 0.4 + (1.1 * aspect + 0.1) * len(shown)), layout="constrained")
    names = recording.get("stimulus_name", recording.stimulus).values
    axes = figure.subplots(*shown.shape, squeeze=False)
    for number, (ax, image, row) in enumerate(zip(axes.flat, images, shown.flat, strict=True)):
        ax.imshow(image, cmap="gray", vmin=0, vmax=1)
        ax.set_axis_off()
        if framing.crop:
            corner = columns.start - 0.5, rows.start - 0.5
            ax.add_patch(Rectangle(corner, framing.crop[1], framing.crop[0], fill=False, lw=0.6, color=COLOURS[4]))
        if families is None:
            ax.set_title(str(names[row])[-22:], size=6)
        elif number < shown.shape[1]:
            ax.set_title(str(recording.image_type.values[row])[:18])
    caption = "Example stimuli" + ("." if families is None else ": each row is one family of images.")
    caption += " Models see what is inside the box." if framing.crop else ""
    return Drawing(figure, pd.DataFrame({"stimulus": shown.ravel(), "name": names[shown.ravel()]}), caption)
