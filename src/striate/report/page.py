"""The report: one self-contained HTML file, made from the study's tables and figures."""

import base64
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import yaml

from striate.errors import plural
from striate.inference.words import layer_name, model_name, run_name, variant_name
from striate.provenance import versions
from striate.storage import open_recording, write_text
from striate.tables import read_table


def _number(value: Any, digits: int = 3) -> str:
    return "\N{EN DASH}" if pd.isna(value) else f"{value:.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _p_value(value: float) -> str:
    return "\N{EN DASH}" if pd.isna(value) else f"{value:.2g}" if value >= 1e-4 else "< 0.0001"


def write_report(page: Path, template: str, figures: Collection[str], **values: Any) -> None:
    results = page.parent
    # A figure that the study no longer has would sit beside the others looking current.
    for drawn in (results / "logs" / "plot").glob("*.log"):
        if drawn.stem not in figures:
            for kind in ("png", "pdf", "csv", "txt"):
                (results / "figures" / f"{drawn.stem}.{kind}").unlink(missing_ok=True)
            drawn.unlink()

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("striate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "p": _p_value,
        "model_name": model_name,
        "plural": plural,
        "count": "{:,}".format,
        "rows": lambda table: table.to_dict("records"),
        "yaml": lambda value: yaml.safe_dump(value, sort_keys=False, default_flow_style=None),
    }

    def table(name: str) -> pd.DataFrame | None:
        path = results / "tables" / f"{name}.csv"
        return read_table(path) if path.exists() else None

    def figure(name: str) -> dict[str, str]:
        png = (results / "figures" / f"{name}.png").read_bytes()
        caption = (results / "figures" / f"{name}.txt").read_text(encoding="utf-8")
        return {"name": name, "png": base64.b64encode(png).decode(), "caption": caption}

    text = environment.get_template(template).render(
        figures=figures,
        versions=versions(),
        recording=open_recording(results / "recording.zarr"),
        table=table,
        figure=figure,
        model_name=model_name,
        run_name=run_name,
        layer_name=layer_name,
        variant_name=variant_name,
        **values,
    )
    write_text(page, text)
