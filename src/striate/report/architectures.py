"""Tables of the paper's networks."""

from collections.abc import Sequence

import pandas as pd

from striate.features.architectures import ARCHITECTURES, network_layers

SIZE = 40


def architecture_table(networks: Sequence[str]) -> pd.DataFrame:
    """Each layer's kernel, stride, receptive field and output at the paper's input size."""
    return pd.DataFrame(
        {
            "network": network,
            "layer": layer.name,
            "kernel": stage.kernel,
            "stride": stage.stride,
            "receptive_field_px": layer.receptive_field,
            f"output_at_{SIZE}_px": " x ".join(map(str, layer.shape)) if layer.n_features else "none",
        }
        for network in networks
        for stage, layer in zip(ARCHITECTURES[network], network_layers(network, (SIZE, SIZE)), strict=True)
    )
