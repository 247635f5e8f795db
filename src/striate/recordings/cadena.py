"""The macaque V1 recording of Cadena et al. (2019)."""

import pickle
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from striate.errors import StriateError, listing, reading
from striate.recordings.recording import Recording
from striate.recordings.trials import as_trials
from striate.storage import file_digest

PICKLE_NAME = "cadena_ploscb_data.pkl"
PUBLISHED_SHAPE = (4, 7250, 166)
LICENCE = (
    "The recording of Cadena et al. (2019) is licensed CC BY-NC-ND 4.0. "
    "Its authors ask to be contacted before it is used in new research."
)
_PER_IMAGE = {"image_ids": "stimulus_name", "image_numbers": "family", "image_types": "image_type"}
_PER_NEURON = {"subject_id": "subject", "session_id": "session", "unit_id": "unit"}


class _ArraysOnly(pickle.Unpickler):
    """A pickle can call any function it names, so only those that rebuild NumPy arrays are supplied."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": np.dtype,
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "numpy.core.multiarray.scalar": np.float64(0).__reduce__()[0],
            "numpy.core.numeric._frombuffer": np.empty(0).__reduce_ex__(5)[0],
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
        }
        qualified = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if qualified not in allowed:
            raise pickle.UnpicklingError(
                f"it would run {module}.{name}, and only NumPy arrays are allowed. Nothing was run."
            )
        return allowed[qualified]


def open_pickle(archive: zipfile.ZipFile) -> IO[bytes]:
    for member in archive.namelist():
        if PurePosixPath(member).name == PICKLE_NAME:
            return archive.open(member)
    raise StriateError(f"{archive.filename} holds no {PICKLE_NAME}.")


def verify_archive(path: Path) -> None:
    with reading(path, "a zip archive"), zipfile.ZipFile(path) as archive, open_pickle(archive) as member:
        while member.read(2**24):  # reaching the end checks the CRC
            pass


def load_cadena(path: Path) -> Recording:
    """Read the published archive, or the pickle from inside it."""
    with reading(path, "the Cadena recording"):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive, open_pickle(archive) as member:
                data = _ArraysOnly(member, encoding="latin1").load()
        else:
            with path.open("rb") as file:
                data = _ArraysOnly(file, encoding="latin1").load()

    needed = ["images", "responses", "repetitions", *_PER_IMAGE, *_PER_NEURON]
    if missing := [key for key in needed if not isinstance(data, dict) or key not in data]:
        raise StriateError(f"{path} is not the Cadena recording: it lacks {listing(missing)}.")
    images, trials = (np.asarray(data["images"]), as_trials(np.asarray(data["responses"]), f"{path}: responses"))
    _, n_images, n_neurons = trials.shape
    if images.shape != (n_images, 140, 140):
        raise StriateError(f"{path}: images has shape {images.shape}; expected {(n_images, 140, 140)}.")

    def labels(key: str, count: int) -> np.ndarray:
        if len(data[key]) != count:
            raise StriateError(f"{path}: {key} has {len(data[key]):,} entries; expected {count:,}.")
        return np.array([_innermost(entry) for entry in data[key]])

    # Copies of repeats 1 and 2, as the published loader makes, would understate the noise.
    beyond = np.arange(len(trials))[:, None] >= labels("repetitions", n_neurons)
    trials = np.where(beyond[:, None], np.nan, trials)
    by_stimulus = {label: labels(key, n_images) for key, label in _PER_IMAGE.items()}
    by_neuron = {label: labels(key, n_neurons) for key, label in _PER_NEURON.items()}
    published = trials.shape == PUBLISHED_SHAPE
    return Recording(
        images,
        trials,
        str(path),
        by_stimulus | {"published_split": published_split(n_images)},
        by_neuron,
        notes={
            "title": "Macaque V1 (Cadena et al. 2019)" if published else f"{path.name}, in Cadena's format",
            "is_cadena": published,
            "licence": LICENCE,
            "archive_sha256": file_digest(path),
            "degrees": 2.0,
            "white": 255,
        },
    )


def published_split(n_images: int) -> np.ndarray:
    """The last fifth is the test set; a fixed permutation takes four fifths of the rest for training."""
    rest = n_images - n_images // 5
    split = np.where(np.arange(n_images) < rest, "validation", "test")
    split[np.random.RandomState(1000).permutation(rest)[: rest * 4 // 5]] = "train"
    return split


def _innermost(entry: Any) -> Any:
    while isinstance(entry, np.ndarray):
        entry = entry.item()
    return entry.decode() if isinstance(entry, bytes) else entry
