"""The `striate` command: a thin door to the workflow. Each command imports only what it needs."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from striate.errors import StriateError

app = typer.Typer(
    help="Which model, and which layer of it, predicts your neurons, and is that answer an artefact?",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
StudyFile = Annotated[Path, typer.Argument(help="A study file, or a bundled study: demo, movie_demo, paper.")]


@app.command()
def init(
    stimuli: Annotated[Path, typer.Argument(exists=True, help="A folder of images, or an array of them.")],
    responses: Annotated[Path, typer.Argument(exists=True, help="An array, a table or an NWB file.")],
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("study.yaml"),
) -> None:
    """Write a commented study file for these files."""
    from striate.cli.template import write_study_file

    print(write_study_file(stimuli, responses, output))


@app.command()
def check(study: StudyFile) -> None:
    """Validate a study and its data, and say what it needs. Nothing is fitted."""
    from striate.cli.check import check_study

    for line in check_study(_find(study)):
        print(line, flush=True)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(study: StudyFile, context: typer.Context) -> None:
    """Run a study. Targets and other options go to Snakemake: --cores 4, --dry-run, --profile slurm."""
    from striate.pipeline.worker import BRIEF

    from striate.pipeline.internals import run_snakemake
    from striate.storage import refuse_read_only
    from striate.study.load import WORKFLOW_ROOT, read_yaml

    path, options = _find(study), list(context.args)
    read_yaml(path)  # Snakemake's own message for a malformed file names no line
    if not any(option.startswith(("-d", "--directory")) for option in options):
        refuse_read_only(Path(".snakemake"))
    if not any(option.startswith(("-c", "--cores", "-j", "--jobs", "--profile")) for option in options):
        options += ["--cores", "all"]
    if "--profile" in options[:-1]:
        place = options.index("--profile") + 1
        bundled = WORKFLOW_ROOT / "workflow" / "profiles" / options[place]
        if bundled.is_dir() and not Path(options[place]).exists():
            options[place] = str(bundled)
    os.environ[BRIEF] = "1"
    run_snakemake(["--snakefile", str(WORKFLOW_ROOT / "Snakefile"), *options, "--configfile", str(path)])


@app.command()
def layers(
    model: Annotated[str, typer.Argument(help="A built-in, torchvision or timm name, or my_model.py:function.")],
    size: Annotated[int | None, typer.Option(help="The input's side in pixels.", min=1, max=1024)] = None,
    every: Annotated[bool, typer.Option("--all", help="Every module, not just the default layers.")] = False,
) -> None:
    """List a model's layers, with their shapes and receptive fields."""
    from striate.cli.layers import list_layers

    print(list_layers(model, size, every))


def _find(study: Path) -> Path:
    from striate.study.load import PAPER, WORKFLOW_ROOT

    bundled = PAPER if str(study) == "paper" else WORKFLOW_ROOT / "resources" / "studies" / f"{study}.yaml"
    for path in (study, bundled):
        if path.is_file():
            return path
    raise StriateError(f"There is no study file {study}. `striate init` writes one.")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="striate")
    except (StriateError, OSError) as error:
        sys.exit(f"striate: {error}")
