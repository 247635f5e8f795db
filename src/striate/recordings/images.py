"""Stimuli from a folder of image files, or from an array."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from striate.errors import StriateError, reading
from striate.recordings.arrays import Array, read_array
from striate.recordings.names import IMAGE_SUFFIXES, Names, natural_order
from striate.recordings.recording import Images
from striate.study.dataset import DataFile

_LAYOUTS = [("image", "y", "x"), ("image", "y", "x", "rgb")]
_WHITE = {"bool": 1, "uint8": 255, "uint16": 65535}
_EXIF_ORIENTATION = 0x0112


@dataclass(frozen=True)
class Stimuli:
    images: Images
    names: Names
    white: float | None  # the value of a white pixel, where the format tells


def open_stimuli(file: DataFile, background: float | None, white: float | None = None) -> Stimuli:
    if file.path.is_dir() and file.path.suffix != ".zarr":
        folder = ImageFolder(file.path, background)
        names = [path.relative_to(file.path).as_posix() for path in folder.files]
        return Stimuli(folder, Names("image", file.path, len(names), names), white or folder.white)

    stored = read_array(file, ("images", "stimuli", "stim", "image", "stimulus"))
    array = stored.arranged(_LAYOUTS)
    shape = array.shape
    if len(shape) == 4 and shape[3] not in (1, 3, 4):
        raise array.ask_for_axes("its last axis is not one of colours", ["image", "rgb", "y", "x"])
    if stored.axes is None and file.path.suffix.lower() == ".mat" and shape[0] == shape[-1]:
        raise array.ask_for_axes("the images could run along its first axis or its last", ["y", "x", "image"])
    sample = array[:200]
    # Bytes that hold only 0 and 1 are a binary image, not a nearly black one.
    white = white or (1 if sample.dtype.kind == "u" and sample.max() == 1 else _WHITE.get(sample.dtype.name))
    images = _Channels(array, background, white) if len(shape) == 4 and shape[3] != 3 else array
    return Stimuli(images, Names("image", file.path, shape[0], array.labels.get("image")), white)


def _over_background(rgba: np.ndarray, white: float | None, background: float | None, name: object) -> np.ndarray:
    """What the screen showed through a transparent pixel cannot be told from the file."""
    colours, alpha = rgba[..., :-1], rgba[..., -1:]
    if (alpha == (white or alpha.max())).all():
        return colours
    if background is None or white is None:
        raise StriateError(
            f'{name} has transparent pixels. Set the dataset\'s "background" to the grey that was behind '
            "them, from 0 (black) to 1 (white)" + ("." if white else ', and "white" to the value of white.')
        )
    return colours * (alpha / white) + background * (white - alpha)


@dataclass(frozen=True)
class _Channels:
    """An array whose last axis is one grey channel, or RGBA."""

    array: Array
    background: float | None
    white: float | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[:3] + ((3,) if self.array.shape[3] == 4 else ())

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = self.array[rows]
        if len(self.shape) == 3:
            return values[..., 0]
        return _over_background(values, self.white, self.background, self.array.path).astype(np.float32)


class ImageFolder:
    """The image files under a folder, in natural order. Only their headers are read until it is sliced."""

    def __init__(self, folder: Path, background: float | None) -> None:
        self.background = background
        self.files = sorted(
            (
                path
                for path in folder.rglob("*")
                if path.suffix.lower() in IMAGE_SUFFIXES
                and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
            ),
            key=lambda path: natural_order(path.relative_to(folder).as_posix()),
        )
        if not self.files:
            raise StriateError(f"{folder} holds no image files ({', '.join(IMAGE_SUFFIXES)}).")
        sizes, modes = zip(*map(_header, self.files), strict=True)
        usual = Counter(sizes).most_common(1)[0][0]
        for path, size, mode in zip(self.files, sizes, modes, strict=True):
            if size != usual:
                raise StriateError(
                    f"{path} is {size[0]} x {size[1]} pixels, but most images beside it are {usual[0]} x {usual[1]}."
                )
            if (mode in "IF") != (modes[0] in "IF"):
                raise StriateError(f"Only one of {path} and {self.files[0]} has 32-bit pixels, so their scales differ.")
        # Every bit depth is put on one scale, so that a folder may mix them. 32-bit pixels have no fixed one.
        self.white = None if modes[0] in "IF" else 255
        self.shape = (len(self.files), *usual, *((3,) if "RGB" in modes else ()))
        self._dtype = np.uint8 if set(modes) <= {"L", "RGB"} and background is None else np.float32

    def __getitem__(self, rows: slice) -> np.ndarray:
        files = self.files[rows]
        batch = np.empty((len(files), *self.shape[1:]), self._dtype)
        for path, out in zip(files, batch, strict=True):
            pixels = self._pixels(path)
            out[:] = pixels.reshape(*out.shape[:2], -1) if out.ndim == 3 else pixels.reshape(out.shape)
        return batch

    def _pixels(self, path: Path) -> np.ndarray:
        with reading(path, "an image"), Image.open(path) as file:
            mode, image = _mode(file), ImageOps.exif_transpose(file)
            if mode not in ("L", "RGB"):
                return np.asarray(image) / (257 if mode == "I;16" else 1)
            if image.has_transparency_data:
                return _over_background(np.asarray(image.convert(mode + "A")), 255, self.background, path)
            return np.asarray(image.convert(mode))


def _mode(image: Image.Image) -> str:
    """L, RGB, I;16, I or F."""
    if image.mode in ("1", "L", "LA"):
        return "L"
    return image.mode[:4] if image.mode[0] in "IF" else "RGB"


def _header(path: Path) -> tuple[tuple[int, int], str]:
    with reading(path, "an image"), Image.open(path) as image:
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise StriateError(f"{path} holds several pages. Save one image a file.")
        # Looking for a PNG's EXIF would decode it; TIFF's size already allows for its orientation.
        turned = image.format in ("JPEG", "MPO") and image.getexif().get(_EXIF_ORIENTATION, 1) > 4
        return image.size if turned else image.size[::-1], _mode(image)
