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
    stimuli: Annotated[
        Path, typer.Argument(exists=True, help="A folder, zip or array of images; a stimulus set; or a movie.")
    ],
    responses: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            help="An array, a table, an NWB file, an assembly, or a Kilosort or suite2p folder. "
            "Leave it out after a Sensorium scan, or an NWB file with its own images.",
        ),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("study.yaml"),
    onsets: Annotated[Path | None, typer.Option(exists=True, help="Each presentation's image and time.")] = None,
    window: Annotated[tuple[float, float] | None, typer.Option(help="A response's start and end after onset.")] = None,
    frame_rate: Annotated[float | None, typer.Option(help="Frames a second, of a movie or of calcium traces.")] = None,
    frame_times: Annotated[Path | None, typer.Option(exists=True, help="The time of each frame of the traces.")] = None,
    movie: Annotated[bool, typer.Option("--movie", help="The stimuli are the frames of a movie.")] = False,
) -> None:
    """Write a commented study file for these files."""
    from striate.cli.recognise import Given, holds_images_and_responses
    from striate.cli.template import write_study_file

    if responses is None and not holds_images_and_responses(stimuli):
        raise StriateError(f"Give the responses too: striate init {stimuli} RESPONSES")
    given = Given(stimuli, responses or stimuli, onsets, window, frame_rate, frame_times, movie)
    print(write_study_file(given, output))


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
    model: Annotated[str, typer.Argument(help="A name, hf/ORG/NAME, or my_model.py:function.")],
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
