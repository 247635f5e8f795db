"""Each kind of job: the function that does it, and the code whose change makes its result stale."""

from typing import NamedTuple


class Step(NamedTuple):
    work: str  # module.function, under striate.pipeline.jobs
    uses: tuple[str, ...]

    @property
    def code(self) -> tuple[str, ...]:
        return (*self.uses, f"pipeline/jobs/{self.work.partition('.')[0]}.py")


_SOLVER = ("readouts", "compute.py", "recordings/trials.py")
_FEATURE_FILES = tuple(
    f"recordings/{name}.py" for name in ("arrays", "containers", "matlab", "joins", "names", "sheets", "grids", "roles")
)
_FIT = (*_SOLVER, "features", *_FEATURE_FILES, "pipeline/jobs/fits.py")
_TABLES = ("inference", "scoring", "tables.py")
_PAGE = (*_TABLES, "report")

IMAGE_STEPS = {
    "import_recording": Step("data.import_recording", ("recordings", "account.py", "stimuli/geometry.py")),
    "preprocess": Step("data.preprocess_stimuli", ("stimuli",)),
    "simulate_known_depth": Step("data.simulate_known_depth", ("recordings",)),
    "fit": Step("fits.fit_block", _FIT),
    "train_core": Step("cores.train_core", (*_FIT, "cores")),
    "describe_neurons": Step("scores.describe_neurons", ("scoring", "tables.py")),
    "score": Step("scores.score_model", _TABLES),
    "compare_families": Step("families.compare_families", (*_FIT, *_TABLES)),
    "statistics": Step("statistics.statistics", _TABLES),
    "tabulate": Step("report.tabulate", ("features/architectures.py", "report")),
    "plot": Step("report.plot", _PAGE),
    "write_report": Step("report.write_report", _PAGE),
}

_MOVIE_FIT = (
    *_SOLVER,
    "scoring/roc.py",
    "recordings/copies.py",
    *(f"movies/{name}.py" for name in ("folds", "window", "features", "svm", "fit")),
)
MOVIE_STEPS = {
    "import_recording": Step("movie_fits.import_recording", ("recordings", "movies", "account.py")),
    "fit_fold": Step("movie_fits.fit_fold", _MOVIE_FIT),
    "describe_neurons": Step("movie_scores.describe_neurons", ("movies", *_TABLES)),
    "score": Step("movie_scores.score_model", ("movies", *_TABLES)),
    "statistics": Step("movie_scores.statistics", ("movies", *_TABLES)),
    "plot": Step("movie_report.plot", ("movies", *_PAGE)),
    "write_report": Step("movie_report.write_report", _PAGE),
}
