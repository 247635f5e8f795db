"""The arithmetic of cropping and resizing, which planning needs without touching a pixel."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from striate.errors import StriateError
from striate.study.dataset import Framing


def crop_box(image_shape: Sequence[int], framing: Framing) -> tuple[slice, slice]:
    """The rows and columns to keep."""
    height, width = image_shape[:2]
    crop = framing.crop or (height, width)
    if crop[0] > height or crop[1] > width:
        raise StriateError(
            f"The crop, {crop[0]} x {crop[1]}, is larger than the images, {height} x {width}. "
            'Lower "crop", or remove it to use the whole image.'
        )
    centre = framing.centre or (height // 2, width // 2)
    top, left = (int(middle - extent // 2) for middle, extent in zip(centre, crop, strict=True))
    if top < 0 or left < 0 or top + crop[0] > height or left + crop[1] > width:
        raise StriateError(
            f"A {crop[0]} x {crop[1]} crop centred on row {centre[0]:g}, column {centre[1]:g} leaves the "
            f'{height} x {width} images. Lower "crop" or move "centre".'
        )
    return slice(top, top + crop[0]), slice(left, left + crop[1])


def crop_shape(image_shape: Sequence[int], framing: Framing) -> tuple[int, int]:
    rows, columns = crop_box(image_shape, framing)
    return rows.stop - rows.start, columns.stop - columns.start


def resized_shape(shape: Sequence[int], size: int) -> tuple[int, int]:
    """The longer side becomes `size`, and the aspect ratio is kept."""
    height, width = (max(1, round(side * size / max(shape))) for side in shape)
    return height, width


class FieldScale(NamedTuple):
    """Turns a model's input pixels into degrees of visual angle, or failing that into the images' own pixels."""

    crop: float  # its longer side
    unit: str

    @classmethod
    def of(cls, recording: Mapping[str, Any], framing: Framing) -> "FieldScale":
        side, degrees = max(crop_shape(recording["image_shape"], framing)), recording.get("degrees")
        return cls(side * degrees / recording["image_shape"][1], "deg") if degrees else cls(side, "image px")

    def extent(self, pixels: Any, size: int) -> Any:
        return pixels * self.crop / size
