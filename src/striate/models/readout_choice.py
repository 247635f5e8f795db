"""Which readout a model gets: its own settings, on top of the study's, on top of what suits the data."""

from collections.abc import Sequence

from pydantic import ValidationError

from striate.errors import StriateError
from striate.features.source import Layer
from striate.readouts.kind import readout_kind
from striate.study.load import in_words
from striate.study.models import Model, Readout

# Images in a session. The field readout's lead shrinks as they grow, while the lasso takes a small part of its time.
MOST_FOR_FIELDS = 5000


def asked_for(model: Model, shared: Readout) -> Readout:
    """Settings for another kind of readout start afresh, but for `refit`."""
    own = model.readout
    if own is None:
        return shared
    is_lasso = shared.kind in ("field", "blend") and {"penalty", "solver"} & own.model_fields_set
    afresh = own.kind != shared.kind if "kind" in own.model_fields_set else is_lasso
    kept = ({"refit": False} if shared.refit is False else {}) if afresh else shared.model_dump(exclude_unset=True)
    try:
        return Readout(**kept | own.model_dump(exclude_unset=True))
    except ValidationError as error:
        raise StriateError(f"The readout of {model.name}, on top of the study's: {in_words(error)}") from None


def with_defaults(readout: Readout, images: int, layers: Sequence[Layer]) -> Readout:
    if not readout.names_kind and images <= MOST_FOR_FIELDS:
        if any(layer.grids for layer in layers):
            readout = readout.model_copy(update={"kind": "blend"})
        elif any(len(layer.shape) == 3 for layer in layers):
            readout = readout.model_copy(update={"kind": "field"})
    return readout.model_copy(update={"refit": readout_kind(readout).can_refit and readout.refit is not False})
