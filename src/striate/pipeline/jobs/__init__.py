"""What each rule does. A job takes its settings, calls the science, and writes its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.storage import open_store, store_attributes, write_text

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from striate.inference.scores import Scores
    from striate.report.style import Drawing


@dataclass
class Context:
    """What a job is given."""

    settings: dict[str, Any]
    threads: int = 1
    device: str = "cpu"
    activations: Path = Path()
    # The files it made. If one is changed or deleted, the job runs again.
    made: list[Path] = field(default_factory=list)

    @property
    def results(self) -> Path:
        return Path(self.settings["results"])

    @property
    def name(self) -> str:
        return self.settings["name"]

    @property
    def simulated(self) -> bool:
        return store_attributes(self.results / "recording.zarr").get("simulated", False)

    def recording(self) -> "xr.Dataset":
        return open_store(self.results / "recording.zarr")

    def table(self, name: str) -> Path:
        return self.results / "tables" / f"{name}.csv"

    def read_table(self, name: str) -> "pd.DataFrame":
        from striate.tables import read_table

        return read_table(self.table(name))

    def write_table(self, table: "pd.DataFrame | None", name: str, folder: str = "tables") -> None:
        """Tables get passed around alone, so each one made from a simulation says so. None removes it."""
        from striate.tables import write_table

        path = self.results / folder / f"{name}.csv"
        if table is None:
            return path.unlink(missing_ok=True)
        if self.simulated:
            table = table.drop(columns="recording", errors="ignore").assign(recording="simulated")
        self.made.append(path)
        write_table(table, path)

    def write_text(self, text: str, *place: str) -> None:
        self.made.append(self.results.joinpath(*place))
        write_text(self.made[-1], text)

    def write_figure(self, drawing: "Drawing") -> None:
        from striate.report.style import save

        self.made += save(drawing.figure, self.results / "figures" / self.name, self.simulated)
        numbers = drawing.numbers if len(drawing.numbers) else drawing.numbers.iloc[:, :0].assign(note=["not run"])
        self.write_table(numbers, self.name, "figures")
        self.write_text(drawing.caption, "figures", f"{self.name}.txt")

    def write_report(self, template: str, **values: Any) -> None:
        from striate.pipeline.provenance import versions
        from striate.report.page import render

        page = render(self.results, template, self.settings, versions=versions(), **values)
        # A figure that the study no longer has would sit beside the others looking current.
        for path in (self.results / "figures").glob("*.txt"):
            if path.stem not in self.settings["figures"]:
                for kind in (".png", ".pdf", ".csv", ".txt"):
                    path.with_suffix(kind).unlink(missing_ok=True)
        self.write_text(page, "report.html")

    def read_scores(self, models: Sequence[str]) -> "Scores":
        from striate.inference.resamples import Resamples
        from striate.inference.scores import Scores

        resamples = Resamples.join([open_store(self.results / "resamples" / f"{model}.zarr") for model in models])
        tables = [self.read_table(f"models/{model}") for model in models]
        return Scores(tables, self.read_table("neurons"), resamples)
