"""Which model, and which layer of it, predicts your neurons, and is that answer an artefact?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from striate.errors import StriateError
    from striate.readouts.estimator import FactorisedReadout, FieldReadout, LassoReadout, RidgeReadout
    from striate.results import open_study

__all__ = ["FactorisedReadout", "FieldReadout", "LassoReadout", "RidgeReadout", "StriateError", "open_study"]

# Imported on first use: Snakemake reads this package for every job, and torch takes seconds to load.
_HOMES = dict.fromkeys(__all__, "readouts.estimator") | {"StriateError": "errors", "open_study": "results"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'striate' has no attribute {name!r}")
    return getattr(import_module(f"striate.{_HOMES[name]}"), name)
