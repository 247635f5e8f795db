"""Crop, resize and z-score."""

import hashlib

import numpy as np
import xarray as xr
from PIL import Image

from striate.errors import StriateError
from striate.progress import progress
from striate.stimuli.batches import Images, batches
from striate.stimuli.geometry import crop_box, crop_shape, resized_shape
from striate.storage import digest
from striate.study.dataset import Framing

LUMINANCE = np.array([0.299, 0.587, 0.114])  # ITU-R BT.601, as in Pillow and MATLAB


def crop_and_resize(images: Images, framing: Framing, size: int, colour: bool) -> np.ndarray:
    """(image, y, x, channel) with one channel or three, by Pillow's bicubic filter on floats."""
    rows, columns = crop_box(images.shape[1:], framing)
    height, width = resized_shape(crop_shape(images.shape[1:], framing), size)
    channels = 3 if colour and len(images.shape) == 4 else 1
    resized = np.empty((images.shape[0], height, width, channels), np.float32)
    with progress("images resized", total=len(resized)) as counter:
        for start, batch in batches(images):
            cropped = batch[:, rows, columns]
            if channels == 1:
                cropped = (cropped @ LUMINANCE if cropped.ndim == 4 else cropped)[..., None]
            for image, out in zip(cropped.astype(np.float32), resized[start:], strict=False):
                for channel in range(channels):
                    plane = Image.fromarray(image[..., channel])
                    out[..., channel] = plane.resize((width, height), Image.Resampling.BICUBIC)
            counter.update(len(batch))
    return resized


def preprocess(images: Images, framing: Framing, size: int, colour: bool) -> xr.Dataset:
    """Images z-scored by one mean and SD over all of them, which are kept as attributes."""
    pixels = crop_and_resize(images, framing, size, colour)
    if (pixels == pixels[0]).all():
        raise StriateError('All images are identical inside the crop. Check "crop" and "centre".')
    mean = pixels.mean(dtype=np.float64).item()
    pixels -= mean
    sd = np.sqrt(np.einsum("ijkl,ijkl->", pixels, pixels, dtype=np.float64) / pixels.size).item()
    pixels /= sd
    attributes = {
        "framing": framing.model_dump(),
        "mean": mean,
        "sd": sd,
        "sha256": digest(hashlib.sha256(pixels.data).hexdigest(), mean, sd),
    }
    return xr.Dataset({"images": (("stimulus", "y", "x", "channel"), pixels)}, attrs=attributes)
