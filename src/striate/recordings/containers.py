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
        if self.dtype.hasobject:
            raise StriateError(
                f'"{self.name}" in {self.path} holds Python objects, and loading those could run code. Save names '
                'with .astype(str), or list it under "ignore".'
            )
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


@dataclass(frozen=True)
class _Packed:
    """An HDF5 dataset with NetCDF's attributes for a missing value, a scale or an offset."""

    stored: Any
    dtype = np.dtype(float)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        values, attributes = self.stored[index], self.stored.attrs
        codes = [code for name in ("_FillValue", "missing_value") for code in np.ravel(attributes.get(name, []))]
        scaled = values * np.float64(attributes.get("scale_factor", 1)) + attributes.get("add_offset", 0)
        return np.where(np.isin(values, codes), np.nan, scaled)


def _hdf5(path: Path) -> dict[str, Variable]:
    import h5py

    found: dict[str, Variable] = {}

    def visit(name: str, item: Any) -> None:
        is_array = isinstance(item, h5py.Dataset) and item.shape is not None
        if is_array and "but not a netCDF variable" not in str(item.attrs.get("NAME")):
            packed = {"_FillValue", "missing_value", "scale_factor", "add_offset"} & set(item.attrs)
            found[name] = Variable(_Packed(item) if packed and item.dtype.kind in "iuf" else item)
        # Lists of names are often kept as attributes.
        group = name.rpartition("/")[0] if is_array else name
        for label in item.attrs:
            shape = item.attrs.get_id(label).shape
            if shape and len(shape) == 1 and max(shape) > 1 and not label.startswith("_") and not label.isupper():
                found.setdefault(f"{group}/{label}".lstrip("/"), Variable(item.attrs[label], is_coordinate=True))

    file = h5py.File(path, locking=False)
    visit("", file)
    file.visititems(visit)
    return found


def _netcdf(path: Path) -> dict[str, Variable]:
    import xarray as xr

    found: dict[str, Variable] = {}
    for group, dataset in xr.open_groups(
        path, cache=False, create_default_indexes=False, decode_timedelta=False
    ).items():
        with dataset:
            found |= _labelled(dataset, group)
    return found


def _zarr(path: Path) -> dict[str, Variable]:
    import xarray as xr
    import zarr

    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return {path.stem: Variable(root, _dims(root))}
    found: dict[str, Variable] = {}
    for group in (root, *(each for _, each in root.members(max_depth=None) if isinstance(each, zarr.Group))):
        arrays = dict(group.arrays())
        if not all(_dims(array) or not array.ndim for array in arrays.values()):
            found |= {array.path: Variable(array, _dims(array)) for array in arrays.values()}
            continue
        options: dict[str, Any] = {"consolidated": False, "decode_cf": False, "create_default_indexes": False}
        dataset = xr.open_zarr(path, group=group.path or None, chunks=None, **options)
        # In format 2, xarray takes the value of unwritten chunks to mean "missing", but zarr's default for it is 0.
        for variable in dataset.variables.values():
            if group.metadata.zarr_format == 2 and variable.attrs.get("_FillValue") == 0:
                del variable.attrs["_FillValue"]
        found |= _labelled(xr.decode_cf(dataset, decode_timedelta=False), group.path)
    return found


def _dims(array: Any) -> tuple[str, ...] | None:
    dims = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return tuple(dims) if dims and all(dims) else None


def _labelled(dataset: Any, group: str) -> dict[str, Variable]:
    return {
        f"{group}/{name}".lstrip("/"): Variable(each, each.dims, name in dataset.coords)
        for name, each in dataset.variables.items()
    }
