"""A lab's own recording."""

from striate.errors import StriateError
from striate.recordings.arrays import read_array
from striate.recordings.recording import Recording
from striate.recordings.trials import as_trials
from striate.study.dataset import Dataset


def load_own(dataset: Dataset) -> Recording:
    assert dataset.stimuli
    assert dataset.responses
    images = read_array(dataset.stimuli)
    trials = as_trials(read_array(dataset.responses), str(dataset.responses.path))
    if len(images) != trials.shape[1]:
        raise StriateError(
            f"{dataset.stimuli.path} has {len(images):,} images but {dataset.responses.path} has "
            f"responses to {trials.shape[1]:,}."
        )
    notes = {"title": dataset.responses.path.name, "degrees": dataset.degrees}
    return Recording(images, trials, str(dataset.stimuli.path), notes=notes)
