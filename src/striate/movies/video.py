"""A video's frames as a player shows them: turned as its header says, and each at its own time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from striate import account
from striate.errors import StriateError, reading


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # An open file, because FFmpeg would take a name with a colon in it for an address.
    with reading(path, "a video"), path.open("rb") as file, av.open(file, "r") as container:
        yield container


@dataclass(frozen=True)
class Video:
    path: Path
    n_frames: int
    shape: tuple[int, int]
    rate: float  # the mean; 0 if the file does not say
    edges: np.ndarray | None  # if the frames are uneven: when each began and the last ended, in seconds
    turn: np.ndarray  # takes a stored pixel's (x, y), as a row, to where it is shown

    def frames(self) -> Iterator[np.ndarray]:
        """Grey, from 0 to 255 whatever their depth."""
        with _opened(self.path) as container:
            for frame in container.decode(video=0):
                deep = frame.format.components[0].bits > 8
                yield _turned(
                    frame.to_ndarray(format="gray16le") / 257 if deep else frame.to_ndarray(format="gray"), self.turn
                )


def _turned(pixels: np.ndarray, turn: np.ndarray) -> np.ndarray:
    across, down = turn.sum(0)
    return (pixels if turn[0, 0] else pixels.T)[::down, ::across]


def open_video(path: Path) -> Video:
    with _opened(path) as container:
        stream = container.streams.video[0]
        nominal = [float(rate) for rate in (stream.guessed_rate, stream.average_rate) if rate]
        packets = [(p.pts, p.is_corrupt) for p in container.demux(stream) if p.size and not p.is_discard]
        listed, tick = stream.frames, float(stream.time_base or 0)
        # Where a container gives no count, its duration serves, unless a longer sound track may have set it.
        seconds = 0 if listed or container.streams.audio else (container.duration or 0) / av.time_base
    stamps = np.sort([stamp for stamp, _ in packets if stamp is not None]) * tick
    timed = len(stamps) == len(packets) > 1
    rate, edges = _timing(stamps - stamps[0], tick, nominal) if timed else (nominal[0] if nominal else 0, None)
    lacking = (
        seconds - (stamps[-1] + 2.5 * np.diff(stamps).max()) if timed else seconds - (len(packets) + 1) / (rate or 1e-9)
    )
    # An AVI file lists a dropped frame, but has no picture for it.
    reached = round(stamps[-1] / tick) + 1 if timed and path.suffix.lower() == ".avi" else len(packets)
    if reached < listed or lacking > 0 or any(corrupt for _, corrupt in packets):
        raise StriateError(f"{path} is cut off at frame {len(packets):,}: its header promises more.")

    with _opened(path) as container:
        first = next(container.decode(video=0))
        turn = _turn(first, path)
    shape = (first.height, first.width) if turn[0, 0] else (first.width, first.height)
    return Video(path, len(packets), shape, rate, edges, turn)


def _timing(stamps: np.ndarray, tick: float, nominal: list[float]) -> tuple[float, np.ndarray | None]:
    """Stamps are rounded to the file's tick. If an even rate accounts for them all, that is what was shown."""
    numbers = np.arange(len(stamps))
    rounding = min(1.01 * tick, 0.25 * stamps[-1] / numbers[-1])
    errors = {rate: np.abs(stamps - numbers / rate).max() for rate in (*nominal, numbers[-1] / stamps[-1])}
    if even := [rate for rate, error in errors.items() if error <= min(rounding, 2 * min(errors.values()) + 1e-9)]:
        return even[0], None
    # No stamp ends the last frame. Where two durations alternate, it has that of the last but two.
    edges = np.append(stamps, stamps[-1] + np.diff(stamps)[-2])
    return len(stamps) / edges[-1], edges


def _turn(frame: Any, path: Path) -> np.ndarray:
    stored = frame.side_data.get("DISPLAYMATRIX")
    if stored is None:
        return np.eye(2, dtype=int)
    turn = np.sign(np.round(np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2] / 2**16, 2)).astype(int)
    if (np.abs(turn).sum(0) != 1).any():
        raise StriateError(f"{path} is to be shown rotated by {frame.rotation:g} degrees, which is no quarter turn.")
    if (turn != np.eye(2)).any():
        account.fact(f"Frames of {path.name} rotated or mirrored as its header says")
    return turn
