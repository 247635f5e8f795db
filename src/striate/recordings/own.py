"""A lab's own recording, from its files as they are."""

import numpy as np

from striate.errors import StriateError
from striate.recordings import responses
from striate.recordings.images import open_stimuli
from striate.recordings.labels import read_labels
from striate.recordings.names import Names
from striate.recordings.recording import Recording
from striate.recordings.sheets import TABLE_SUFFIXES
from striate.recordings.spikes import count_spikes, read_spikes
from striate.recordings.trials import differs
from striate.study.dataset import Dataset


def load_own(dataset: Dataset) -> Recording:
    assert dataset.stimuli
    stimuli = open_stimuli(dataset.stimuli, dataset.background, dataset.white)
    images = stimuli.names
    by_stimulus: dict[str, np.ndarray] = {}
    if dataset.stimulus_info:
        images, by_stimulus = read_labels(dataset.stimulus_info, images)

    def labelled(neurons: Names, known: dict[str, np.ndarray]) -> tuple[Names, dict[str, np.ndarray]]:
        neurons, more = read_labels(dataset.neuron_info, neurons) if dataset.neuron_info else (neurons, {})
        return neurons, known | more

    if file := dataset.responses:
        is_table = file.path.suffix.lower() in TABLE_SUFFIXES
        found = (responses.from_table if is_table else responses.from_array)(file, images)
        neurons, by_neuron = labelled(found.neurons, found.by_neuron)
    else:
        file = dataset.spikes
        assert file
        assert dataset.window
        if dataset.onsets is None and file.path.suffix.lower() != ".nwb":
            raise StriateError('Spike times in a table need "onsets": a table of each presentation\'s image and time.')
        spikes = read_spikes(file)
        neurons, by_neuron = labelled(spikes.neurons, spikes.by_neuron)
        found = count_spikes(spikes, dataset.onsets or file, dataset.window, images, by_neuron.get("session"))

    if not differs(found.trials.reshape(-1, found.trials.shape[2])).any():
        raise StriateError(f"No neuron in {file.path} has a response that varies.")
    if images.names is not None:
        by_stimulus = {"stimulus_name": images.names} | by_stimulus
    if neurons.names is not None:
        by_neuron["neuron"] = neurons.names
    notes = {
        "title": file.path.name,
        "degrees": dataset.degrees,
        "white": stimuli.white,
        "background": dataset.background,
        "matched": found.matched,
    }
    return Recording(stimuli.images, found.trials, str(dataset.stimuli.path), by_stimulus, by_neuron, notes=notes)
