"""`striate layers`."""

import pandas as pd
from pydantic import ValidationError

from striate.errors import StriateError
from striate.models.kind import DEFAULT_SIZE, Shown, model_kind
from striate.study.load import in_words
from striate.study.models import Model


def list_layers(name: str, size: int | None, every: bool) -> str:
    own = {"name": "model", "factory": name, "normalise": "zscore"} if ".py" in name else {"name": name}
    try:
        model = Model.model_validate(own | {"sizes": size})
    except ValidationError as error:
        raise StriateError(in_words(error)) from None
    kind = model_kind(model)
    side = (kind.sizes(model) or [DEFAULT_SIZE])[0]
    layers = kind.layers(model, kind.source(model, 1, variant="base", size=side), Shown((side, side)))
    table = pd.DataFrame(
        {
            "layer": layer.name,
            "module": layer.about,
            "y x channels": " x ".join(map(str, layer.shape)) if layer.n_features else "no output",
            "features": f"{layer.n_features:,}",
            "receptive field (px)": layer.receptive_field or "global or unknown",
        }
        for layer in (layers.every if every else layers.chosen(model))
    ).rename(columns={"y x channels": "shape (y, x, channel)"})
    return f"{name} at {side} x {side} px\n" + table.loc[:, (table != "").any()].to_string(index=False)
