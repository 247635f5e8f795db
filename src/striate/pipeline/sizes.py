"""The size of a recording, which planning needs before any job has run."""

from pathlib import Path

from pydantic import BaseModel

from striate.errors import StriateError
from striate.features.source import ImageList
from striate.fingerprints import fingerprint
from striate.memo import remembered
from striate.storage import digest
from striate.study.dataset import Dataset
from striate.study.movie import MovieDataset


class RecordingSize(BaseModel):
    n_images: int
    n_neurons: int
    n_repeats: int
    image_shape: tuple[int, ...]
    white: float | None = 255
    has_subgroups: bool = True  # subjects or image types
    images: ImageList | None = None  # only for a study with precomputed features


def _refuse_missing(files: list[Path]) -> None:
    for path in files:
        if not path.exists():
            raise StriateError(f"{path} does not exist. Paths in a study file are relative to that file.")


def recording_size(dataset: Dataset, list_images: bool) -> RecordingSize:
    _refuse_missing(dataset.files)
    if dataset.name:  # the defaults are the size of Cadena's
        count = dataset.n_images
        listed = ImageList.of(count, None, {}) if list_images else None
        return RecordingSize(
            n_images=count, n_neurons=dataset.n_neurons, n_repeats=4, image_shape=(140, 140), images=listed
        )

    def look() -> dict:
        from striate.recordings.own import load_own

        recording = load_own(dataset)
        repeats, images, neurons = recording.trials.shape
        shape = recording.images.shape[1:]
        names = recording.by_stimulus.get("stimulus_name")
        return RecordingSize(
            images=ImageList.of(images, None if names is None else names.tolist(), recording.notes)
            if list_images
            else None,
            n_images=images,
            n_neurons=neurons,
            n_repeats=repeats,
            image_shape=shape,
            white=recording.notes["white"],
            has_subgroups="subject" in recording.by_neuron or "image_type" in recording.by_stimulus,
        ).model_dump()

    key = digest(dataset.model_dump(), list_images, fingerprint(__name__))
    return RecordingSize(**remembered(key, dataset.files, look))


class MovieSize(BaseModel):
    n_bins: int  # of all its clips
    n_counts: int
    n_neurons: int
    n_repeats: int
    shape: tuple[int, int]
    highest_rate: float
    has_layers: bool  # of cortex


def movie_size(dataset: MovieDataset) -> MovieSize:
    _refuse_missing(dataset.files)

    def look() -> dict:
        from striate.movies.loading import load_movie_recording

        recording = load_movie_recording(dataset)
        counts = {name: clip.counts for name, clip in recording.clips.items()}
        return MovieSize(
            n_bins=sum(each.shape[1] for each in counts.values()),
            n_counts=sum(each.size for each in counts.values()),
            n_neurons=counts["main"].shape[2],
            n_repeats=len(counts.get("repeats", ())),
            shape=recording.shape,
            highest_rate=counts["main"].mean((0, 1)).max() * recording.bin_rate,
            has_layers="layer" in recording.by_neuron,
        ).model_dump()

    key = digest(dataset.model_dump(), fingerprint(__name__))
    return MovieSize(**remembered(key, dataset.files, look))
