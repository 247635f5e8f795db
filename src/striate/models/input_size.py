"""The size at which a network sees the stimuli, where the study does not say."""

from collections.abc import Callable

from striate.models.kind import DEFAULT_SIZE

SIZES = (DEFAULT_SIZE, 56, 80, 112)  # on real V4, 160 px predicted no better than 112
PIXELS_A_DEGREE = 35  # the paper's: 40 px for 80 of the 140 pixels that span 2 degrees
MOST_VALUES = 10**9  # in one layer, over a session's images: some 6 GB to fit


def size_for_stimuli(side: int, degrees: float | None, images: int, widest_at: Callable[[int], int]) -> int:
    """Their own `side`, within limits; less if they span few `degrees`, or the widest layer would be too large."""
    largest = min(side, SIZES[-1], round(PIXELS_A_DEGREE * degrees) if degrees else side)
    if largest <= DEFAULT_SIZE:
        return DEFAULT_SIZE
    for_each_pixel = widest_at(largest) * images / largest**2
    fitting = [size for size in (*SIZES, largest) if size <= largest and for_each_pixel * size**2 <= MOST_VALUES]
    return max(fitting, default=DEFAULT_SIZE)
