"""What a column or variable is usually called, for each part that it can play."""

import re
from itertools import product


def plain(name: object) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def words(name: str) -> set[str]:
    return {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _names(*parts: str) -> list[str]:
    """Every way of joining one word of each part. A dash stands for no word."""
    return ["".join(pieces).replace("-", "") for pieces in product(*(part.split() for part in parts))]


_ID = "- name id index number no nr num idx names ids"
_LABEL = f"{_ID} label labels code"
_UNIT = "- s ms sec"

# The most telling names come first.
USUAL_NAMES = {
    "stimulus": [
        *_names("stimulus image stim img", f"{_ID} file files filename path"),
        *_names("filename filenames file picture"),
    ],
    "frame": _names("frame", _ID),  # what the Allen Institute calls the image of a presentation
    "neuron": _names("neuron cell unit roi cluster neuroid", _ID) + _names("spikeclusters"),
    "response": _names("response count spikecount counts spikes nspikes rate firingrate dff value"),
    "repeat": _names("repeat repetition rep trial presentation", _ID),
    "block": _names("- stimulus", "block run sweep", _ID),
    "onset": _names("stimulus stim image img photodiode -", "onset onsets on", "- time times", _UNIT)
    + _names("stimulus stim image img", "start -", "time times", _UNIT)
    + _names("stimulus stim image img", "start"),
    "time": _names(
        "spiketime spiketimes onset onsettime starttime time timestamp times timestamps trialstart trialstarttime",
        _UNIT,
    ),
    "session": _names("- recording", "session sess", f"{_LABEL} date")
    + _names("day date recording experiment expt", _LABEL),
    "subject": _names("subject animal monkey mouse subj", _LABEL),
    "probe": _names("probe array headstage penetration insertion site", _LABEL),
    "shank": _names("shank", _LABEL),
    "plane": _names("plane scan fov", _LABEL),
    "area": _names("area brainarea region brainregion hemisphere", "- name label"),
    "channel": _names("channel chan ch electrode elec tetrode", _LABEL),
    "family": _names("- image stimulus stim", "family", _LABEL),
    "image_type": _names("imagetype stimulustype stimtype type category imagecategory stimuluscategory", _LABEL),
    "split": _names("split datasplit imagesplit set tier partition", "- name label"),
    "depth": _names("depth corticaldepth", "- um mm"),
    "layer": _names("layer corticallayer lamina", "- name label"),
    "index": _names("- index idx unnamed0 level0 row rownumber"),
}
USUAL_NAMES["onset"].remove("on")

IMAGE_LABELS = ("family", "image_type", "split")
NEURON_LABELS = ("session", "subject", "probe", "layer", "depth")
# A neuron's number may start again in each of these.
PLACES = ("session", "subject", "area", "probe", "shank", "plane", "channel")

_BEHAVIOUR = frozenset(
    _names(
        "pupil speed velocity running locomotion wheel treadmill reaction rt latency lick licks licking reward eye "
        "gaze fixation saccade saccades blink whisk whisking motion movement arousal choice correct behaviour behavior"
    )
)
_CONDITION = frozenset(
    _names(
        "stim stimulus stimulated onset photodiode contrast luminance orientation direction "
        "condition opto laser drug attention"
    )
)


def is_condition(name: str) -> bool:
    """Something that the experimenter set."""
    return bool(words(name) & _CONDITION)


def is_behaviour(name: str) -> bool:
    named_so = words(name) & _BEHAVIOUR or plain(name).startswith(("pupil", "running", "reaction"))
    return bool(named_so) and not is_condition(name) and plain(name) != "eye"
