"""MATLAB's variables, from v5 and v7.3 files, as things with a shape that can be sliced."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import io, sparse

from striate.errors import StriateError

Variables = Iterator[tuple[str, Any]]
_MOST_VALUES = 2**31  # MATLAB itself puts no more in a variable of a v5 file


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a variable, so that no other is read in its place."""

    why: str
    shape = (2, 2)
    dtype = np.dtype(float)


@dataclass(frozen=True)
class Sparse:
    matrix: sparse.csc_array
    dtype = np.dtype(float)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.matrix[index].toarray()


@dataclass(frozen=True)
class Backwards:
    """A v7.3 file stores each array with its axes reversed."""

    stored: h5py.Dataset
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return self.stored[(..., *index[::-1])].T.astype(self.dtype, copy=False)


@dataclass(frozen=True)
class Cells:
    """A cell array of numbers. As an array, it has the cells' axes and then their contents', padded with NaN."""

    entries: list[np.ndarray]
    outer: tuple[int, ...]
    dtype = np.dtype(float)

    @cached_property
    def _sizes(self) -> np.ndarray:
        filled = [entry for entry in self.entries if entry.size]
        if all(entry.size == max(entry.shape) for entry in filled) and len({e.shape[0] == 1 for e in filled}) > 1:
            return np.array([max(entry.size for entry in filled)])  # rows, columns and single values
        return np.max([entry.shape for entry in filled] or [(0,)], 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.outer, *(int(size) for size in self._sizes if size != 1))

    @cached_property
    def _stacked(self) -> np.ndarray:
        if len({entry.shape for entry in self.entries}) == 1:
            return np.stack(self.entries).reshape(self.shape)
        padded = np.full((len(self.entries), *self._sizes), np.nan)
        for entry, out in zip(self.entries, padded, strict=True):
            if entry.size:
                values = entry.ravel() if out.ndim == 1 else entry
                out[tuple(map(slice, values.shape))] = values
        return padded.reshape(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._stacked[index]


def read_matlab(path: Path) -> dict[str, Any]:
    """A struct's fields are named like HDF5's: `data/responses`. A struct array's fields are cell arrays."""
    if h5py.is_hdf5(path):
        file = h5py.File(path, locking=False)
        return {name: value for top in file if not top.startswith("#") for name, value in _from_v73(top, file[top])}
    for name, shape, kind in io.whosmat(path):
        if kind != "sparse" and prod(shape) > _MOST_VALUES:
            raise StriateError(f'{path} gives "{name}" the shape {shape}, which no such file can hold. It is damaged.')
    # Whole numbers are stored in the smallest type that holds them; mat_dtype restores the type that they had.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", np.exceptions.ComplexWarning)
        stored = io.loadmat(path, mat_dtype=True, spmatrix=False)
    found = _variables(stored)
    if caught:  # it also drops imaginary parts
        as_stored = _variables(io.loadmat(path, spmatrix=False))
        found |= {name: Unreadable("complex") for name, value in as_stored.items() if value.dtype.kind == "c"}
    return found


def _variables(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for top in stored if not top.startswith("__") for name, value in _from_v5(top, stored[top])}


def _cells(entries: list[Any], shape: tuple[int, ...]) -> Any:
    outer = tuple(size for size in shape if size != 1) or (1,)
    if not all(isinstance(entry, np.ndarray) for entry in entries):
        return Unreadable("a cell array that holds structs or other cell arrays")
    kinds = {entry.dtype.kind for entry in entries if entry.size}
    if kinds == {"U"}:
        return np.array(["".join(entry.flat) for entry in entries]).reshape(outer)
    if kinds <= set("biuf") and len({entry.ndim for entry in entries if entry.size}) <= 1:
        return Cells(entries, outer)
    return Unreadable("a cell array of mixed contents")


def _from_v5(name: str, value: Any) -> Variables:
    if sparse.issparse(value):
        yield name, Sparse(sparse.csc_array(value, dtype=float))
    elif type(value) is not np.ndarray:
        yield name, Unreadable("a MATLAB object, such as a table or a string array")
    elif value.dtype.names and value.size == 1:
        for part in value.dtype.names:
            yield from _from_v5(f"{name}/{part}", value.flat[0][part])
    elif value.dtype.names:
        yield from ((f"{name}/{part}", _cells(list(value[part].flat), value.shape)) for part in value.dtype.names)
    else:
        yield name, _cells(list(value.flat), value.shape) if value.dtype == object else value


def _from_v73(name: str, item: h5py.Group | h5py.Dataset) -> Variables:
    kind = np.array(item.attrs.get("MATLAB_class", "")).astype(str).item()
    if "MATLAB_object_decode" in item.attrs or kind in ("table", "string", "function_handle"):
        yield name, Unreadable(f"a MATLAB {kind}")
    elif "MATLAB_sparse" in item.attrs:
        parts = [item[part][:] if part in item else np.empty(0, int) for part in ("data", "ir", "jc")]
        yield name, Sparse(sparse.csc_array(tuple(parts), (int(item.attrs["MATLAB_sparse"]), len(parts[2]) - 1), float))
    elif isinstance(item, h5py.Group):
        for part in item:
            yield from _from_v73(f"{name}/{part}", item[part])
    elif item.attrs.get("MATLAB_empty"):  # what is stored is its shape
        yield name, np.empty((0, 0))
    elif h5py.check_ref_dtype(item.dtype):
        entries = [next(_from_v73("", item.file[reference]), ("", None)) for reference in item[()].T.flat]
        plain = [value[()] if isinstance(value, Backwards) else value for _, value in entries]
        yield name, _cells([None if part else v for (part, _), v in zip(entries, plain, strict=True)], item.shape[::-1])
    elif kind == "char":
        yield name, np.array(["".join(map(chr, row)).rstrip() for row in np.atleast_2d(item[()].T)])
    else:
        yield name, Backwards(item, np.dtype(bool) if kind == "logical" else item.dtype)
