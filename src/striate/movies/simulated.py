"""A simulated laminar recording: cells of known kinds that watch moving crops of photographs."""

import numpy as np
from scipy import ndimage, signal

from striate.movies.recording import PAPER_BIN_RATE, MovieRecording, Shown
from striate.recordings.simulated import photographs

SHAPE = (24, 32)
CELL_TYPES = ("simple", "complex", "nonlinear", "unresponsive")
CLIP_SECONDS, REPEATS, NOISE_SECONDS = 30, 60, 480
CELLS_PER_SESSION = 8
MEAN_RATE = 6.0  # spikes a second
LAYER_FLOORS = {"II/III": 550, "IV": 950, "V": 1250, "VI": np.inf}  # micrometres
_TIME_COURSE = np.array([0, 0.4, 1, 0.7, 0, -0.4, -0.4, -0.2])  # by lag, in bins


def simulate_movie(seconds: int, n_neurons: int, seed: int) -> MovieRecording:
    movie_rng, cell_rng, count_rng = np.random.default_rng(seed).spawn(3)
    lengths = [round(each * PAPER_BIN_RATE) for each in (seconds, CLIP_SECONDS, NOISE_SECONDS)]
    natural = _moving_crops(lengths[0] + lengths[1], movie_rng)
    squares = movie_rng.choice(np.array([-1, 1], np.float32), (lengths[2], *SHAPE))
    frames = np.concatenate([natural, squares])

    session, types = np.arange(n_neurons) // CELLS_PER_SESSION, np.resize(CELL_TYPES, n_neurons)
    centres = np.array(SHAPE) / 2 + cell_rng.uniform(-5, 5, (session.max() + 1, 2))
    drives = np.stack([_drive(frames, kind, centres[s], cell_rng) for kind, s in zip(types, session, strict=True)], 1)
    drives /= drives[: lengths[0]].mean(0)
    rates = MEAN_RATE / PAPER_BIN_RATE * cell_rng.lognormal(0, 0.3, n_neurons)

    clips = {}
    for name, shown, drive in zip(
        ("main", "repeats", "noise"), *(np.split(v, np.cumsum(lengths)[:2]) for v in (frames, drives)), strict=True
    ):
        shape = (REPEATS if name == "repeats" else 1, len(drive))
        # Cortical state: the share of a session's firing that the movie drives wanders over minutes.
        periods, phases = (count_rng.uniform(300, 1500, len(centres)), count_rng.uniform(0, 2 * np.pi, len(centres)))
        time = np.arange(np.prod(shape)).reshape(*shape, 1) / PAPER_BIN_RATE
        driven = (0.7 + 0.25 * np.sin(2 * np.pi * time / periods + phases))[..., session]
        counts = count_rng.poisson(rates * (driven * drive + 1 - driven)).astype(float)
        clips[name] = Shown(shown.copy, counts)

    depth = cell_rng.uniform(150, 1600, n_neurons).round()
    layer = np.array(list(LAYER_FLOORS))[np.digitize(depth, list(LAYER_FLOORS.values()))]
    by_neuron = {"session": session, "depth": depth, "layer": layer, "cell_type": types}
    notes = {
        "simulated": True,
        "title": "Simulated laminar recording",
        "movie_shape": SHAPE,
        "frame_rate": PAPER_BIN_RATE,
    }
    return MovieRecording(clips, PAPER_BIN_RATE, SHAPE, by_neuron, notes)


def _moving_crops(count: int, rng: np.random.Generator) -> np.ndarray:
    """Shots of up to a second, in each of which the view drifts and shakes over one photograph."""
    pictures = [np.asarray(photograph.reduce(3)) for photograph in photographs()]
    grid = np.indices(SHAPE) - np.array(SHAPE)[:, None, None] / 2
    shots: list[np.ndarray] = []
    while sum(map(len, shots)) < count:
        picture, length, angle = (
            pictures[rng.integers(len(pictures))],
            rng.integers(15, 50),
            rng.uniform(0, 2 * np.pi),
        )
        turned = np.tensordot([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], grid, 1)
        path = rng.uniform(0, picture.shape) + np.cumsum(rng.normal(rng.normal(0, 0.4, 2), 0.3, (length, 2)), 0)
        shot = ndimage.map_coordinates(picture, turned[:, None] + path.T[..., None, None], order=1, mode="mirror")
        shots.append((shot - shot.mean()) / (shot.std() + 5))
    return np.concatenate(shots)[:count]


def _drive(frames: np.ndarray, kind: str, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    y, x = np.indices(SHAPE) - (centre + rng.normal(0, 0.5, 2))[:, None, None]
    envelope, angle = np.exp(-(x**2 + y**2) / (2 * 2.0**2)), rng.uniform(0, np.pi)
    wave = np.exp(1j * (2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / rng.uniform(5, 8) + rng.uniform(0, 6.3)))
    gabor = envelope * (wave - np.average(wave, weights=envelope))

    def seen(field: np.ndarray) -> np.ndarray:
        return frames.reshape(len(frames), -1) @ np.where(envelope > 1e-4, field, 0).astype(np.float32).ravel()

    if kind == "simple":
        return np.maximum(signal.lfilter(_TIME_COURSE, 1, seen(gabor.real)), 0)
    if kind == "complex":
        return signal.lfilter(np.maximum(_TIME_COURSE, 0), 1, np.hypot(seen(gabor.real), seen(gabor.imag))) ** 2
    if kind == "nonlinear":  # on and off: any change of brightness in its field drives it
        return np.abs(signal.lfilter(_TIME_COURSE - _TIME_COURSE[1:].mean() * (np.arange(8) > 0), 1, seen(envelope)))
    return np.ones(len(frames))
