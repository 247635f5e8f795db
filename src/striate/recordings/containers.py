"""Opening a file of arrays without reading them: NumPy, MATLAB, HDF5, NetCDF and zarr."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from striate.errors import StriateError, reading

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".nc", ".zarr")


class Variable(NamedTuple):
    data: Any  # with a shape and a dtype, and read when it is sliced
    dims: tuple[str, ...] | None = None
    is_coordinate: bool = False


def open_variables(path: Path) -> dict[str, Variable]:
    suffix = path.suffix.lower()
    if suffix not in ARRAY_SUFFIXES:
        raise StriateError(f"{path} is not a kind of file that striate reads here: {', '.join(ARRAY_SUFFIXES)}.")
    with reading(path, "an array file"):
        if suffix == ".npy":
            return {path.stem: Variable(np.load(path, mmap_mode="r"))}
        if suffix == ".npz":
            return _npz(path)
        if suffix == ".mat":
            from striate.recordings.matlab import read_matlab

            return {name: Variable(data) for name, data in read_matlab(path).items()}
        return {".nc": _netcdf, ".zarr": _zarr}.get(suffix, _hdf5)(path)


@dataclass(frozen=True)
class _Member:
    """An array in an .npz file, which can only be read whole."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @cached_property
    def _values(self) -> np.ndarray:
        with np.load(self.path) as archive:
            return archive[self.name]

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._values[index]


def _npz(path: Path) -> dict[str, Variable]:
    headers = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
    found = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                shape, _, dtype = headers[np.lib.format.read_magic(member)](member)
            name = entry.filename.removesuffix(".npy")
            if not dtype.hasobject and prod(shape) * dtype.itemsize > entry.file_size:
                raise StriateError(f'{path} gives "{name}" the shape {shape}, but holds less. It is damaged.')
            found[name] = Variable(_Member(path, name, shape, dtype))
    return found


def _hdf5(path: Path) -> dict[str, Variable]:
    import h5py

    found: dict[str, Variable] = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[name] = Variable(item)

    h5py.File(path, locking=False).visititems(visit)
    return found


def _netcdf(path: Path) -> dict[str, Variable]:
    import xarray as xr

    with xr.open_dataset(path, cache=False, create_default_indexes=False, decode_timedelta=False) as dataset:
        return _labelled(dataset)


def _zarr(path: Path) -> dict[str, Variable]:
    import xarray as xr
    import zarr

    root = zarr.open(path, mode="r")
    members = {path.stem: root} if isinstance(root, zarr.Array) else dict(root.members(max_depth=None))
    found, described = {}, {}
    for name, array in members.items():
        if isinstance(array, zarr.Array):
            dims: Any = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
            found[name] = Variable(array, tuple(dims) if dims and all(dims) else None)
            described[name] = found[name].dims or not array.ndim
    if isinstance(root, zarr.Array) or not all(described.values()) or any("/" in name for name in found):
        return found
    dataset = xr.open_zarr(path, chunks=None, consolidated=False, decode_cf=False, create_default_indexes=False)
    for name, variable in dataset.variables.items():
        # In format 2, xarray takes the value of unwritten chunks to mean "missing", but zarr's default for it is 0.
        if members[str(name)].metadata.zarr_format == 2 and variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    return _labelled(xr.decode_cf(dataset, decode_timedelta=False))


def _labelled(dataset: Any) -> dict[str, Variable]:
    return {name: Variable(each, each.dims, name in dataset.coords) for name, each in dataset.variables.items()}
