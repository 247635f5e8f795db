"""A movie's frames, from a video or an array, streamed down to a few pixels and to the bins of the counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import sparse

from striate.errors import StriateError, reading
from striate.progress import progress
from striate.recordings.arrays import ARRAY_SUFFIXES, read_array
from striate.recordings.recording import batches
from striate.stimuli.geometry import resized_shape
from striate.stimuli.preprocess import LUMINANCE
from striate.study.dataset import DataFile

_LAYOUTS = [("time", "x"), ("time", "y", "x"), ("time", "y", "x", "rgb")]
_BATCH_PIXELS = 2**22


@dataclass(frozen=True)
class Movie:
    path: Path
    n_frames: int
    shape: tuple[int, int]
    rate: float
    read: Callable[[], Iterator[np.ndarray]]  # batches of grey frames (time, y, x)

    def n_bins(self, bin_rate: float) -> int:
        """Whole bins only."""
        return int(self.n_frames * bin_rate / self.rate + 1e-6)

    def reduced_shape(self, longer_side: int) -> tuple[int, int]:
        return resized_shape(self.shape, min(longer_side, max(self.shape)))

    def reduced(self, longer_side: int, bin_rate: float) -> np.ndarray:
        """Each value is the mean of what was on that patch of the screen during that bin."""
        shape = self.reduced_shape(longer_side)
        down, across = (_overlap(old, new, old / new).toarray() for old, new in zip(self.shape, shape, strict=True))
        in_bins = _overlap(self.n_frames, self.n_bins(bin_rate), self.rate / bin_rate)
        binned, start = np.zeros((in_bins.shape[0], shape[0] * shape[1]), np.float32), 0
        with progress("frames read", total=self.n_frames) as counter:
            for batch in self.read():
                small = (down @ batch.astype(np.float32) @ across.T).reshape(len(batch), -1)
                if not (finite := np.isfinite(small).all(1)).all():
                    raise StriateError(f"Frame {start + finite.argmin()} of {self.path} has a NaN or infinite pixel.")
                weights = in_bins[:, start : start + len(batch)].tocoo()
                if weights.nnz and start + len(batch) <= self.n_frames:
                    bins, row = np.unique(weights.row, return_inverse=True)
                    binned[bins] += (
                        sparse.csr_array((weights.data, (row, weights.col)), (len(bins), len(batch))) @ small
                    )
                start += len(batch)
                counter.update(len(batch))
        if start != self.n_frames:
            raise StriateError(
                f"{self.path} lists {self.n_frames:,} frames, but {start:,} could be decoded. It is damaged."
            )
        return binned.reshape(-1, *shape)


def _overlap(old: int, new: int, width: float) -> sparse.csc_array:
    """(new, old): the share of each new cell, `width` old cells wide, that each old cell covers."""
    edges = np.union1d(np.arange(old + 1), np.round(np.arange(new + 1) * width, 6))
    edges = edges[edges <= min(old, new * width + 1e-6)]
    middles = (edges[1:] + edges[:-1]) / 2
    places = np.minimum(middles // width, new - 1).astype(int), middles.astype(int)
    return sparse.csc_array((np.float32(np.diff(edges) / width), places), (new, old))


def open_movie(file: DataFile, frame_rate: float | None) -> Movie:
    if file.path.suffix.lower() not in ARRAY_SUFFIXES:
        return _open_video(file.path, frame_rate)
    if frame_rate is None:
        raise StriateError(f'{file.path} does not say how fast it was shown. Set the dataset\'s "frame_rate".')
    stored = read_array(file, ("movie", "frames", "stim", "stimulus", "stimuli"))
    array = stored.arranged(_LAYOUTS)
    shape = array.shape
    # MATLAB users put time last, where it shows as by far the longest axis.
    time_looks_last = stored.axes is None and shape[-1] > 2 * max(shape[:-1])
    if time_looks_last or shape[3:] not in ((), (3,)):
        assert array.axes
        raise array.ask_for_axes("its frames may not run along its first axis", [*array.axes[1:], "time"])

    def read() -> Iterator[np.ndarray]:
        for _, batch in batches(array, _BATCH_PIXELS):
            yield batch[:, None] if batch.ndim == 2 else batch @ LUMINANCE if batch.ndim == 4 else batch

    return Movie(file.path, shape[0], (1, shape[1]) if len(shape) == 2 else (shape[1], shape[2]), frame_rate, read)


def _open_video(path: Path, frame_rate: float | None) -> Movie:
    import av

    # An open file, because FFmpeg would take a name with a colon in it for an address.
    with reading(path, "a video"), path.open("rb") as file, av.open(file, "r") as container:
        stream = container.streams.video[0]
        rate, shape = float(stream.guessed_rate or 0), (stream.height, stream.width)
        packets = [(p.pts, p.is_corrupt) for p in container.demux(stream) if p.size and not p.is_discard]
        # Where a container gives no count, its duration serves, unless a longer sound track may have set it.
        by_duration = 0 if container.streams.audio else int((container.duration or 0) / av.time_base * rate - 1)
        promised = stream.frames or by_duration
    if len(packets) < promised or any(corrupt for _, corrupt in packets):
        raise StriateError(f"{path} should have {promised:,} whole frames, but is cut off at frame {len(packets):,}.")
    gaps = np.diff(sorted(pts for pts, _ in packets if pts is not None))
    if frame_rate is None and (not rate or (len(gaps) and gaps.max() > 1.5 * np.median(gaps))):
        raise StriateError(f'The frames of {path} are not evenly spaced. If they were shown evenly, set "frame_rate".')

    def read() -> Iterator[np.ndarray]:
        with reading(path, "a video"), path.open("rb") as file, av.open(file, "r") as container:
            frames = (frame.to_ndarray(format="gray") for frame in container.decode(video=0))
            while batch := list(islice(frames, max(1, _BATCH_PIXELS // (shape[0] * shape[1])))):
                yield np.stack(batch)

    return Movie(path, len(packets), shape, frame_rate or rate, read)
