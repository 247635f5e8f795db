"""The size of a recording, which planning needs before any job has run."""

from pathlib import Path

from pydantic import BaseModel

from striate.errors import StriateError
from striate.features.source import ImageList
from striate.pipeline.freshness import fingerprint, remembered
from striate.storage import digest
from striate.study.dataset import Dataset


class Survey(BaseModel):
    n_images: int
    n_neurons: int
    n_repeats: int
    image_shape: tuple[int, ...]
    white: float | None = 255
    has_subgroups: bool = True  # subjects or image types
    images: ImageList | None = None  # only for a study with precomputed features


def refuse_missing(files: list[Path]) -> None:
    for path in files:
        if not path.exists():
            raise StriateError(f"{path} does not exist. Paths in a study file are relative to that file.")


def survey(dataset: Dataset, list_images: bool) -> Survey:
    refuse_missing(dataset.files)
    if dataset.name:  # the defaults are the size of Cadena's
        count = dataset.n_images
        listed = ImageList.of(count, None, {}) if list_images else None
        return Survey(n_images=count, n_neurons=dataset.n_neurons, n_repeats=4, image_shape=(140, 140), images=listed)

    def look() -> dict:
        from striate.recordings.own import load_own

        recording = load_own(dataset)
        repeats, images, neurons = recording.trials.shape
        shape = recording.images.shape[1:]
        names = recording.by_stimulus.get("stimulus_name")
        return Survey(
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

    key = digest(dataset.model_dump(), list_images, fingerprint("recordings", "pipeline/survey.py"))
    return Survey(**remembered(key, dataset.files, look))
