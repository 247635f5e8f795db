"""The size of a recording, which planning needs before any job has run."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from striate.errors import StriateError
from striate.features.source import ImageList
from striate.fingerprints import fingerprint
from striate.memo import remembered
from striate.storage import digest
from striate.study.dataset import Dataset, Split
from striate.study.movie import MovieDataset


class RecordingSize(BaseModel):
    n_images: int
    n_neurons: int
    n_repeats: int
    n_responses: int  # pairs of a neuron and an image of its session
    n_trials: int  # the same with their repeats
    cohort_images: int  # the most that are fitted at once
    n_folds: int  # as far as can be told before the images are read
    n_groups: int  # of neurons, over all labels
    image_shape: tuple[int, ...]
    white: float | None = 255
    degrees: float | None = 2
    has_subgroups: bool = True  # subjects or image types
    images: ImageList | None = None  # only for a study with precomputed features


def _refuse_missing(files: list[Path]) -> None:
    for path in files:
        if not path.exists():
            raise StriateError(f"{path} does not exist. Paths in a study file are relative to that file.")


def recording_size(dataset: Dataset, groups: Sequence[str], list_images: bool) -> RecordingSize:
    _refuse_missing(dataset.files)
    if dataset.name:  # the defaults are the size of Cadena's
        count = dataset.n_images
        return RecordingSize(
            n_images=count,
            n_neurons=dataset.n_neurons,
            n_repeats=4,
            n_responses=count * dataset.n_neurons,
            n_trials=4 * count * dataset.n_neurons,
            cohort_images=count,
            n_folds=(dataset.split or Split()).folds_for(count),
            image_shape=(140, 140),
            n_groups=2 * (len(groups) + 1),
            images=ImageList.of(count, None, {}) if list_images else None,
        )

    def look() -> dict:
        from striate.recordings.loading import load_recording
        from striate.recordings.split import fewest_images

        recording = load_recording(dataset, groups)
        (repeats, images, neurons), cohorts = recording.shape, recording.cohorts
        names = recording.by_stimulus.get("stimulus_name")
        return RecordingSize(
            images=ImageList.of(images, None if names is None else names.tolist(), recording.notes)
            if list_images
            else None,
            n_images=images,
            n_neurons=neurons,
            n_repeats=repeats,
            n_responses=sum(cohort.trials[0].size for cohort in cohorts),
            n_trials=sum(cohort.trials.size for cohort in cohorts),
            cohort_images=max(len(cohort.rows) for cohort in cohorts),
            n_folds=(dataset.split or Split()).folds_for(fewest_images(recording, recording.by_stimulus.get("family"))),
            image_shape=recording.images.shape[1:],
            white=recording.notes["white"],
            degrees=recording.notes.get("degrees"),
            has_subgroups="subject" in recording.by_neuron or "image_type" in recording.by_stimulus,
            n_groups=sum(len(set(recording.by_neuron[label])) for label in recording.notes["groups"]),
        ).model_dump()

    key = digest(dataset.model_dump(), groups, list_images, fingerprint(__name__))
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
