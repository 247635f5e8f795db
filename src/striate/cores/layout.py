"""The rungs of the depth ladder. Planning uses them, so they need no torch."""

from collections.abc import Sequence

from striate.features.source import Layer
from striate.study.models import Core

STRIDE = 2  # of the first convolution. Max-pooling would be a nonlinear stage of its own.
RECEPTIVE_FIELD = 21
KERNELS = {1: (21,), 2: (9, 7), 3: (9, 5, 3), 4: (9, 3, 3, 3)}


def ladder_layers(stages: Sequence[int], core: Core, shape: tuple[int, int]) -> list[Layer]:
    rows, columns = (-(-side // STRIDE) for side in shape)
    return [
        Layer(
            name=f"stages{count}",
            shape=(rows, columns, core.width),
            receptive_field=RECEPTIVE_FIELD,
            parameters={"stages": count, **core.model_dump(exclude={"width"})},
        )
        for count in sorted(set(stages))
    ]
