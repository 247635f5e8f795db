"""Simulated V1 neurons whose depth is known, shown stimuli like the paper's.

The constants are calibrated to the paper's noise ceiling and then frozen, because accuracy targets are
measured on this recording: a test pins its output.
"""

import numpy as np
from PIL import Image
from scipy import fft
from skimage import color, data

from striate.recordings.recording import Recording

SIDE, FIELD = 140, 80  # pixels: the whole image, and the centre in which receptive fields lie
# All public domain or CC0, and bundled with scikit-image.
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "rocket", "coins", "brick", "grass", "gravel")
TEXTURE_SCRAMBLING = {"texture1": 1.0, "texture2": 0.7, "texture3": 0.5, "texture4": 0.3}
CELL_TYPES = ("simple", "complex", "subunit")
MEAN_COUNT = 1.3
MODULATION = 0.69  # the median neuron's SD of rate over stimuli, as a share of its mean
GAIN_VARIANCE = 0.15  # of a gain drawn afresh on each trial, which overdisperses the counts


def simulate(n_images: int, n_neurons: int, seed: int) -> Recording:
    image_rng, cell_rng, count_rng = np.random.default_rng(seed).spawn(3)
    images = _stimuli(n_images, image_rng)
    cell_types = np.resize(CELL_TYPES, n_neurons)
    rates = _rates(images, cell_types, cell_rng)

    gain = count_rng.gamma(1 / GAIN_VARIANCE, GAIN_VARIANCE, (4, *rates.shape))
    trials = count_rng.poisson(gain * rates).astype(np.float64)
    # As in the real recording: one subject saw each image twice, and some sessions ended early.
    twice = np.arange(n_neurons) >= round(n_neurons * 115 / 166)
    session = np.where(twice, np.cumsum(twice) + 8 * np.ceil((~twice).sum() / 8), np.cumsum(~twice))
    session = (session.astype(int) - 1) // 8
    trials[2:, :, twice] = np.nan
    for short in np.unique(session[twice]):
        trials[:, (count_rng.random(n_images) < 0.14)[:, None] & (session == short)] = np.nan
    trials[count_rng.random(trials.shape) < 0.01] = np.nan

    return Recording(
        images,
        trials,
        "the simulated images",
        by_stimulus={
            "family": np.arange(n_images) // 5,
            "image_type": np.resize(["original", *TEXTURE_SCRAMBLING], n_images),
        },
        by_neuron={"session": session, "subject": twice.astype(int), "cell_type": cell_types},
        true_rate=rates,
        notes={"simulated": True, "title": "Simulated V1 neurons", "degrees": 2.0, "white": 255},
    )


def photographs() -> list[Image.Image]:
    """Grey, as floats from 0 to 255."""
    pictures = [getattr(data, name)() for name in PHOTOGRAPHS]
    return [Image.fromarray(np.float32(color.rgb2gray(each) * 255 if each.ndim == 3 else each)) for each in pictures]


def _stimuli(count: int, rng: np.random.Generator) -> np.ndarray:
    """Families of five: a crop of a photograph, and four textures with its power spectrum."""
    pictures = photographs()
    radius = np.hypot(*np.meshgrid(*2 * [np.linspace(-1, 1, SIDE)]))
    window = np.float32(0.5 + 0.5 * np.cos(np.pi * np.clip(2 * radius - 1, 0, 1)))
    scrambling = np.array([0, *TEXTURE_SCRAMBLING.values()], np.float32)[:, None, None]

    images = np.empty((-(-count // 5), 5, SIDE, SIDE), np.float32)
    for family in images:
        crop = _crop(pictures, rng)
        noise = fft.rfft2(rng.standard_normal(family.shape, np.float32))
        textures = fft.irfft2(fft.rfft2(crop) * np.exp(1j * scrambling * np.angle(noise)), crop.shape)
        family[:] = np.clip(128 + window * textures, 0, 255)
    return images.reshape(-1, SIDE, SIDE)[:count]


def _crop(pictures: list[Image.Image], rng: np.random.Generator) -> np.ndarray:
    """A zero-mean crop at a random place, scale, angle and contrast; never of blank sky."""
    while True:
        photograph = pictures[rng.integers(len(pictures))]
        side = rng.uniform(0.7, 1.5) * SIDE
        left, top = (rng.uniform(0, extent - side) for extent in photograph.size)
        crop = photograph.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        # The corners that rotation leaves empty lie outside the circular window.
        crop = crop.rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC, fillcolor=float(np.asarray(crop).mean()))
        pixels = np.asarray(crop)[:, :: rng.choice([-1, 1])]
        if pixels.std() > 12:
            return (pixels - pixels.mean()) / pixels.std() * np.float32(rng.uniform(25, 55))


def _rates(images: np.ndarray, cell_types: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    margin = (SIDE - FIELD) // 2
    contrast = (images[:, margin:-margin, margin:-margin].reshape(len(images), -1) - 128) / 128
    rates = np.empty((len(images), len(cell_types)))
    for neuron, cell_type in enumerate(cell_types):
        response = cell_response(contrast, (FIELD, FIELD), cell_type, rng)
        modulation = MODULATION * rng.lognormal(0, 0.3)
        # Add the spontaneous rate that gives this depth of modulation, or a threshold if it takes less than none.
        relative = np.maximum(1 + modulation * (response - response.mean()) / response.std(), 0.02)
        rates[:, neuron] = MEAN_COUNT * rng.lognormal(-0.18, 0.6) * relative / relative.mean()
    return rates


def cell_response(contrast: np.ndarray, shape: tuple[int, ...], cell_type: str, rng: np.random.Generator) -> np.ndarray:
    """A Gabor cell, divided by the contrast energy at its place and frequency. `contrast` is (image, pixel)."""
    centre = np.clip(rng.normal(0, 6, 2), -14, 14)
    wavelength = np.exp(rng.uniform(np.log(12), np.log(30)))
    sigma = wavelength * rng.uniform(0.3, 0.5)
    orientation, phase = rng.uniform(0, np.pi), rng.uniform(0, 2 * np.pi)

    filters = [_gabor(shape, centre, orientation + turn, wavelength, sigma) for turn in np.arange(4) * np.pi / 4]
    if cell_type == "subunit":
        filters += [
            _gabor(shape, centre + rng.normal(0, 0.7 * sigma, 2), orientation + rng.normal(0, 0.4), wavelength, sigma)
            for _ in range(6)
        ]
    bank = np.ascontiguousarray(np.stack(filters, axis=1), np.complex64)
    linear = (contrast @ bank.view(np.float32)).view(np.complex64).astype(np.complex128)

    if cell_type == "simple":
        drive = np.maximum((linear[:, 0] * np.exp(1j * phase)).real, 0)
    elif cell_type == "complex":
        drive = np.abs(linear[:, 0])
    else:
        subunits = np.maximum((linear[:, 4:] * np.exp(2j * np.pi * rng.random(6))).real, 0)
        pooled = subunits @ [1, 1, 1, 1, -0.6, -0.6]
        drive = np.maximum(pooled - np.quantile(pooled, 0.3), 0)
    pool = np.sqrt(np.mean(np.abs(linear[:, :4]) ** 2, axis=1))
    typical = max(np.median(pool), 0.1 * pool.mean(), 1e-12)  # sparse stimuli may leave most fields blank
    return drive / (rng.uniform(1, 3) * typical + pool)


def _gabor(
    shape: tuple[int, ...], centre: np.ndarray, orientation: float, wavelength: float, sigma: float
) -> np.ndarray:
    """Lengths are in 80ths of the longer side."""
    from_middle = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    y, x = from_middle * FIELD / max(shape) - (centre * shape / max(shape))[:, None, None]
    envelope = np.exp(-(x**2 + y**2) / (2 * sigma**2))
    wave = np.exp(2j * np.pi * (x * np.cos(orientation) + y * np.sin(orientation)) / wavelength)
    # Far tails would be subnormal in float32, and slow the product many times over.
    envelope[envelope < 1e-6] = 0
    return (envelope * (wave - np.average(wave, weights=envelope))).ravel()
