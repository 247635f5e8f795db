"""Writing results so that a half-written one is never mistaken for a finished one."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.errors import StriateError

if TYPE_CHECKING:
    import xarray as xr
    import zarr

FORMAT_VERSION = 1


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def replacing(target: Path, stage: str = "partial") -> Iterator[Path]:
    """Yield a path beside `target`, and rename it to `target` once the block has succeeded."""
    partial, previous = (target.with_name(f".{word}.{target.name}") for word in (stage, "previous"))
    target.parent.mkdir(parents=True, exist_ok=True)
    remove(partial)
    remove(previous)
    try:
        yield partial
        if target.is_dir():  # deleting it in place could leave half a store under the good name
            target.rename(previous)
        partial.replace(target)
    finally:
        remove(partial)
        remove(previous)


def refuse_read_only(folder: Path) -> None:
    """The folder, or the one in which it would be made."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK):
        raise StriateError(
            f"{nearest} is read-only. Results go into the working folder: run from one you can write to."
        )


def write_text(path: Path, text: str) -> None:
    # Two runs in one folder may write the same note at once, so each has a temporary name of its own.
    with replacing(path, f"partial{os.getpid()}") as partial:
        partial.write_text(text, encoding="utf-8")


def to_zarr(dataset: "xr.Dataset", path: Path) -> None:
    # Zarr format 2 is the one whose strings and consolidated metadata every reader understands.
    dataset.assign_attrs(format_version=FORMAT_VERSION).to_zarr(path, mode="a", zarr_format=2)


def streamed_array(
    store: Path, name: str, dims: Sequence[str], shape: Sequence[int], chunks: Sequence[int], dtype: Any
) -> "zarr.Array":
    """A variable to fill piece by piece. `to_zarr` then adds the others and completes the store."""
    import zarr

    return zarr.open_group(store, mode="a", zarr_format=2).create_array(
        name,
        shape=tuple(shape),
        chunks=tuple(chunks),
        dtype=dtype,
        fill_value=None,
        compressors=None,  # compressing is slower than the disk
        config={"write_empty_chunks": True},
        attributes={"_ARRAY_DIMENSIONS": list(dims)},
    )


def write_store(dataset: "xr.Dataset", path: Path) -> None:
    with replacing(path) as partial:
        to_zarr(dataset, partial)


def store_attributes(path: Path) -> dict[str, Any]:
    """A store's attributes, read without importing zarr; empty if there is no such store."""
    if not (path / ".zattrs").exists():
        return {}
    attributes = json.loads((path / ".zattrs").read_text(encoding="utf-8"))
    if attributes.get("format_version") != FORMAT_VERSION:
        raise StriateError(
            f"{path} has format version {attributes.get('format_version')}, but this striate reads version "
            f"{FORMAT_VERSION}. Upgrade striate, or give the study a new name to start afresh."
        )
    return attributes


def is_whole(store: Path) -> bool:
    """Whether a store of activations has all its chunks. zarr reads a missing one as zeros."""
    layout = (
        json.loads((store / "deviation" / ".zarray").read_text(encoding="utf-8"))
        if (store / "deviation" / ".zarray").exists()
        else None
    )
    chunks = layout and prod(-(-side // chunk) for side, chunk in zip(layout["shape"], layout["chunks"], strict=True))
    return chunks == len(list((store / "deviation").glob("[0-9]*"))) and (store / "unit" / ".zarray").exists()


def open_store(path: Path) -> "xr.Dataset":
    import xarray as xr

    if not store_attributes(path):
        raise StriateError(f"There is no result at {path}. Run the study first.")
    return xr.open_zarr(path, chunks=None)


def canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def digest(*values: Any) -> str:
    """SHA-256 of settings, independent of the order of keys."""
    return hashlib.sha256(canonical_json(values).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
