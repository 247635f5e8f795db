"""The size of a head and of its training, which planning needs without torch."""

from collections.abc import Sequence

from striate.features.source import Layer

WIDTH = 128  # channels
MEMBERS = 2  # that learn from the training images; a refit adds as many that learn from the validation images too
MOST_INPUTS = 4
_SIDES = 7, 10  # the fewest and most cells along the longer side of its map
BATCH, _EPOCHS, _STEPS = 128, 10, (100, 3000)


def head_inputs(layers: Sequence[Layer]) -> list[Layer]:
    """The maps among a run's layers; of many, a few that are evenly spaced, leaving out the ends."""
    maps = [layer for layer in layers if len(layer.shape) == 3]
    if len(maps) <= MOST_INPUTS:
        return maps
    return [maps[len(maps) * step // (MOST_INPUTS + 1)] for step in range(1, MOST_INPUTS + 1)]


def head_layer(inputs: Sequence[Layer], refit: bool) -> Layer:
    finest, coarsest = (pick((layer.shape[:2] for layer in inputs), key=max) for pick in (max, min))
    side = min(max(max(coarsest), _SIDES[0]), _SIDES[1], max(finest))
    return Layer(
        name="head",
        shape=(*(max(1, round(cells * side / max(finest))) for cells in finest), WIDTH * MEMBERS * (1 + refit)),
        about=", ".join(layer.name for layer in inputs),
        parameters={"inputs": sum(layer.shape[2] for layer in inputs)},
    )


def steps_for(images: int) -> int:
    return min(max(_EPOCHS * images // BATCH, _STEPS[0]), _STEPS[1])
