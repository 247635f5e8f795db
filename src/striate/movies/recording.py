"""A recording of responses to a movie, whatever it came from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from striate.errors import StriateError
from striate.recordings.copies import Sketcher
from striate.stimuli.batches import batches
from striate.storage import digest

PAPER_BIN_RATE = 50.0


class Shown(NamedTuple):
    frames: Callable[[], np.ndarray]  # (bin, y, x); slow, so read only when needed
    counts: np.ndarray  # (showing, bin, neuron)


@dataclass
class MovieRecording:
    clips: dict[str, Shown]  # "main", and perhaps "repeats" and "noise"
    bin_rate: float
    shape: tuple[int, int]  # of a resized frame
    by_neuron: dict[str, np.ndarray] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    def to_dataset(self) -> xr.Dataset:
        """Variables are `frames` and `counts`, and the same prefixed with each further clip's name."""
        variables: dict[str, Any] = {}
        for name, clip in self.clips.items():
            prefix = "" if name == "main" else f"{name}_"
            variables[f"{prefix}frames"] = (f"{prefix}bin", "y", "x"), clip.frames()
            counts = clip.counts if name == "repeats" else clip.counts.mean(0)
            variables[f"{prefix}counts"] = (("repeat", f"{prefix}bin", "neuron")[-counts.ndim :], np.float32(counts))
        if not np.ptp(variables["frames"][1], axis=0).any():
            raise StriateError("All frames of the movie are identical.")
        variables |= _copies({name: variables[name] for name in ("frames", "repeats_frames") if name in variables})
        labels = {"neuron": np.arange(self.clips["main"].counts.shape[2])} | self.by_neuron

        def checksum(kind: str) -> list[str]:
            return [
                hashlib.sha256(values.tobytes()).hexdigest() for name, (_, values) in variables.items() if kind in name
            ]

        sessions = labels.get("session", np.array([])).tolist()
        return xr.Dataset(
            variables,
            {name: ("neuron", values) for name, values in labels.items()},
            self.notes
            | {
                "bin_rate": self.bin_rate,
                "images_sha256": digest(checksum("frames"), self.notes["movie_shape"]),
                "split_sha256": digest(checksum("copies")),  # test bins that repeat training bins are dropped
                "responses_sha256": digest(checksum("counts"), labels["neuron"].tolist(), sessions, self.bin_rate),
            },
        )


def _copies(clips: dict[str, Any]) -> dict[str, Any]:
    """For each of these variables of frames, labels that are equal where frames are the same, or nearly so."""
    sketcher, marks = Sketcher(clips["frames"][1].shape[1:]), []
    for _, frames in clips.values():
        for _, batch in batches(frames):
            sketcher.add(batch.astype(np.float32, copy=False))
            marks += [hashlib.sha256(frame.tobytes()).digest() for frame in batch]
    parts = np.split(sketcher.groups(np.array(marks)), [len(clips["frames"][1])])
    return {
        name.replace("frames", "copies"): (dims[0], part)
        for (name, (dims, _)), part in zip(clips.items(), parts, strict=False)
    }
