"""A run: one model, in one variant, with one seed and input size."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self
from urllib.parse import quote

from pydantic import BaseModel

from striate.errors import reading
from striate.features.source import Layer, Source
from striate.registry import READOUTS
from striate.storage import canonical_json, write_text
from striate.study.models import Readout


class Run(BaseModel):
    model: str  # its label in tables
    source: Source
    layers: list[Layer]
    readout: Readout
    audit: list[str] = []  # the further analyses of its layers: tuned, known_depth
    in_order: bool = True  # whether its layers run from shallow to deep

    @property
    def name(self) -> str:
        seed = "" if self.source.seed is None else f"-seed{self.source.seed}"
        return f"{self.source.variant}{seed}" + (f"-{self.source.size}px" if self.source.size else "")

    @property
    def modules(self) -> tuple[str, ...]:
        """Those that its fits take from the registry."""
        return self.source.kind.module, self.source.frozen.kind.module, READOUTS[self.readout.kind].module

    def holds(self, key: tuple[str, str, int, str]) -> bool:
        """Whether the key's model, variant and size are this run's."""
        return (self.model, self.source.variant, self.source.size) == key[:3]

    def only(self, *layers: str) -> Self:
        return self.model_copy(update={"layers": [layer for layer in self.layers if layer.name in layers]})

    def fit_path(self, results: Path, layer: str, analysis: str = "") -> Path:
        """A secondary `analysis` of the same layer keeps its fits in a folder of its own."""
        return results / "fits" / self.model / self.name / analysis / store_name(layer)


def store_name(layer: str) -> str:
    return quote(layer, safe="") + ".zarr"


def write_runs(runs: Sequence[Run], path: Path) -> None:
    """The list of a model's current fits, by which they are loaded; others beside them are from earlier settings."""
    listed = [run.model_dump() for run in runs]
    for run in listed:  # so that they are found from wherever the study is moved to
        run["source"]["weights"] = run["source"]["weights"] and run["source"]["weights"].absolute()
    write_text(path, canonical_json(listed))


def read_runs(results: Path, model: str) -> list[Run]:
    path = results / "fits" / model / "runs.json"
    with reading(path, "a list of fits"):
        return [Run(**run) for run in json.loads(path.read_text(encoding="utf-8"))]
