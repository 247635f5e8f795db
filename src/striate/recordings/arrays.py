"""Arrays from the files that labs keep them in: NumPy, MATLAB, HDF5, NetCDF and zarr."""

import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from striate.errors import StriateError, reading
from striate.recordings.sheets import USUAL_NAMES, choose_variable, plain
from striate.study.dataset import DataFile

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".nc", ".zarr")
_AXIS_NAMES = {
    "image": [*USUAL_NAMES["stimulus"], "images", "stimuli"],
    "neuron": [*USUAL_NAMES["neuron"], "neurons", "neuroid"],
    "repeat": ["repeat", "repeats", "repetition", "rep", "trial"],
    "time": ["time", "frame", "bin"],
    "y": ["y", "row", "height"],
    "x": ["x", "column", "col", "width"],
    "rgb": ["rgb", "rgba", "colour", "color", "channel"],
}


@dataclass(frozen=True)
class Array:
    """A view, with its axes in any order, of an array that may still be on disk."""

    path: Path
    data: Any
    order: tuple[int, ...]
    axes: tuple[str, ...] | None = None
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # by axis: the name of each entry

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[axis] for axis in self.order)

    def __getitem__(self, rows: slice) -> np.ndarray:
        with reading(self.path, "an array"):
            values = np.asarray(self.data[(slice(None),) * self.order[0] + (rows,)]).transpose(self.order)
        if isinstance(
            mapping := getattr(self.data, "base", None), mmap.mmap
        ):  # pages that were read would otherwise count as the job's memory
            values = values.copy()
            mapping.madvise(mmap.MADV_DONTNEED)
        if values.dtype.kind not in "biuf":
            raise StriateError(f"{self.path} must hold real numbers, but holds {values.dtype}.")
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def arranged(self, layouts: Sequence[tuple[str, ...]]) -> Self:
        """In whichever of these orders has the array's axes. Unnamed axes are taken to be in that order."""
        for layout in layouts:
            if self.axes is None and len(layout) == len(self.shape):
                return replace(self, axes=layout)
            if self.axes and sorted(layout) == sorted(self.axes):
                return replace(self, order=tuple(self.order[self.axes.index(axis)] for axis in layout), axes=layout)
        expected = " or ".join(f"({', '.join(layout)})" for layout in layouts)
        if self.axes is None:
            raise StriateError(f"{self.path} has shape {self.shape}, but must be {expected}.")
        raise StriateError(
            f"{self.path} has the axes ({', '.join(self.axes)}), but needs {expected}, in any order. "
            'Name them with "axes".'
        )

    def ask_for_axes(self, why: str, example: Sequence[str]) -> StriateError:
        return StriateError(
            f"{self.path} has shape {self.shape}: {why}. State the order of its axes, for example "
            f"{{path: {self.path.name}, axes: [{', '.join(example)}]}}."
        )


def open_arrays(path: Path) -> dict[str, Array]:
    """Every array in a file, by name."""
    suffix = path.suffix.lower()
    if suffix not in ARRAY_SUFFIXES:
        raise StriateError(f"{path} is not a kind of file that striate reads here: {', '.join(ARRAY_SUFFIXES)}.")
    with reading(path, "an array file"):
        if suffix in (".nc", ".zarr"):
            return _labelled(path)
        backwards = False
        if suffix == ".npy":
            found = {path.stem: np.load(path, mmap_mode="r")}
        elif suffix == ".npz":
            with np.load(path) as archive:
                found = dict(archive)
        else:
            found, backwards = _hdf5_or_matlab(path)
    step = -1 if backwards else 1
    return {name: Array(path, data, tuple(range(data.ndim))[::step]) for name, data in found.items() if data.ndim}


def read_array(file: DataFile, usual: Sequence[str]) -> Array:
    """The array that `file` means. `usual` are variable names that need not be stated."""
    return with_axes(choose_variable(file.path, open_arrays(file.path), file.variable, usual), file)


def with_axes(array: Array, file: DataFile) -> Array:
    if file.axes is None:
        return array
    if len(file.axes) != len(array.shape):
        raise StriateError(f'{file.path} has shape {array.shape}, but "axes" names {len(file.axes)}.')
    renamed = dict(zip(array.axes or file.axes, file.axes, strict=True))
    return replace(array, axes=tuple(file.axes), labels={renamed[axis]: v for axis, v in array.labels.items()})


def _hdf5_or_matlab(path: Path) -> tuple[dict[str, Any], bool]:
    """The variables, and whether their axes are stored backwards, as MATLAB's v7.3 files have them."""
    import h5py
    from scipy.io import loadmat

    is_matlab = path.suffix.lower() == ".mat"
    if is_matlab and not h5py.is_hdf5(path):
        return dict(_fields(loadmat(path), "")), False
    found: dict[str, Any] = {}
    file = h5py.File(path, locking=False)
    file.visititems(lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) else None)
    return {name: item for name, item in found.items() if not name.startswith("#")}, is_matlab


def _fields(variables: dict[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    """A struct's fields are named like HDF5's: `data/responses`."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            yield from _fields({part: value.flat[0][part] for part in value.dtype.names}, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray):
            yield prefix + name, value


def _labelled(path: Path) -> dict[str, Array]:
    import xarray as xr

    dataset = xr.open_zarr(path, chunks=None, consolidated=False) if path.is_dir() else xr.load_dataset(path)
    arrays = {}
    for name, variable in dataset.data_vars.items():
        axes = {
            dim: next((axis for axis, usual in _AXIS_NAMES.items() if plain(dim) in usual), str(dim))
            for dim in variable.dims
        }
        labels = {axis: variable[dim].values for dim, axis in axes.items() if dim in variable.coords}
        labels = {axis: values.astype(str) if values.dtype.kind == "S" else values for axis, values in labels.items()}
        arrays[str(name)] = Array(path, variable.variable, tuple(range(variable.ndim)), tuple(axes.values()), labels)
    return arrays
