"""The size at which a network sees the stimuli, where the study does not say."""

from collections.abc import Callable

from striate.models.kind import DEFAULT_SIZE

SIZES = (DEFAULT_SIZE, 56, 80, 112)  # on real V4, 160 px predicted no better than 112
MOST_VALUES = 10**9  # in one layer, over a session's images: some 6 GB to fit


def size_for_stimuli(side: int, images: int, widest_at: Callable[[int], int]) -> int:
    """Their own `side`, within limits; and less if the network's widest layer would take too much memory."""
    if (largest := min(side, SIZES[-1])) <= DEFAULT_SIZE:
        return DEFAULT_SIZE
    for_each_pixel = widest_at(largest) * images / largest**2
    fitting = [size for size in (*SIZES, largest) if size <= largest and for_each_pixel * size**2 <= MOST_VALUES]
    return max(fitting, default=DEFAULT_SIZE)
