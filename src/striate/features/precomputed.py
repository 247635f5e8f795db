"""Features that the user computed elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from striate.errors import StriateError
from striate.features.source import Layer
from striate.recordings.arrays import Array, open_arrays, with_axes
from striate.recordings.names import Names
from striate.recordings.responses import in_order, refuse_doubled
from striate.recordings.sheets import choose_variable
from striate.study.dataset import DataFile

_MAPS = [("image", "feature"), ("image", "y", "x"), ("image", "y", "x", "feature"), ("image", "y", "x", "rgb")]


def open_layers(file: DataFile, n_images: int) -> dict[str, Array]:
    """Each array in the file is a layer, with the images along its first axis unless its axes are named."""
    arrays = open_arrays(file.path)
    if file.variable:
        arrays = {file.variable: choose_variable(file.path, arrays, file.variable)}
    layers = {}
    for name, stored in arrays.items():
        array = with_axes(stored, file)
        if array.axes:
            others = tuple(axis for axis in array.axes if axis != "image")
            array = array.arranged([*_MAPS, ("image", *others)])
        elif n_images in array.shape[1:]:
            raise array.ask_for_axes(f'the images of "{name}" may not be on its first axis', ["feature", "image"])
        in_order(array.shape[0], file.path, Names("image", Path("the recording"), n_images, None))
        layers[name] = array
    if not layers:
        raise StriateError(f"{file.path} holds no arrays.")
    return layers


def describe(file: DataFile, n_images: int) -> dict[str, list]:
    """A layer is a spatial map only if its axes say so."""
    shapes = {
        name: array.shape[1:] if array.axes in _MAPS[2:] else (int(np.prod(array.shape[1:])),)
        for name, array in open_layers(file, n_images).items()
    }
    return {"layers": [Layer(name=name, shape=shape).model_dump() for name, shape in shapes.items()]}


def read_rows(file: DataFile, layers: Sequence[Layer], images: Names) -> Callable[[np.ndarray], Iterator]:
    """A function from the recording's row numbers to each layer's name and values."""
    arrays, places = open_layers(file, images.count), {}
    for layer in layers:
        places[layer.name] = np.arange(images.count)
        if (names := arrays[layer.name].labels.get("image")) is not None:
            rows, _ = images.rows(names, file.path)
            refuse_doubled(rows, names, file.path)
            places[layer.name] = rows.argsort()

    def read(rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for layer in layers:
            array, wanted = arrays[layer.name], places[layer.name][rows]
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted) != 1) + 1)
            values = np.concatenate([array[run[0] : run[-1] + 1] for run in runs])
            yield layer.name, values.astype(np.result_type(values, np.float32)).reshape(-1, *layer.shape)

    return read
