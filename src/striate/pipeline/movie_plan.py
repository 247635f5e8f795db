"""The jobs of a study with a movie."""

from math import prod

from pydantic import BaseModel

from striate.errors import StriateError
from striate.pipeline.freshness import fingerprint, remembered
from striate.pipeline.needs import BASE_MINUTES, LIBRARIES_MB, Needs
from striate.pipeline.plan import Job, Plan
from striate.pipeline.steps import MOVIE_STEPS
from striate.pipeline.survey import refuse_missing
from striate.storage import digest, file_digest
from striate.study.load import WORKFLOW_ROOT
from striate.study.movie import MovieDataset, MovieModel, MovieStudy

PUBLISHED = WORKFLOW_ROOT / "resources/published/koster_olshausen_2013.yaml"


class MovieSurvey(BaseModel):
    n_bins: int  # of all its clips
    n_counts: int
    n_neurons: int
    n_repeats: int
    shape: tuple[int, int]
    highest_rate: float


def survey_movie(dataset: MovieDataset) -> MovieSurvey:
    refuse_missing(dataset.files)

    def look() -> dict:
        from striate.movies.recording import load_movie_recording

        recording = load_movie_recording(dataset)
        counts = {name: clip.counts for name, clip in recording.clips.items()}
        return MovieSurvey(
            n_bins=sum(each.shape[1] for each in counts.values()),
            n_counts=sum(each.size for each in counts.values()),
            n_neurons=counts["main"].shape[2],
            n_repeats=len(counts.get("repeats", ())),
            shape=recording.shape,
            highest_rate=counts["main"].mean((0, 1)).max() * recording.bin_rate,
        ).model_dump()

    key = digest(dataset.model_dump(), fingerprint("recordings", "movies", "pipeline/movie_plan.py"))
    return MovieSurvey(**remembered(key, dataset.files, look))


class MoviePlan(Plan):
    steps = MOVIE_STEPS
    tables = ("scores", "cells", "means")
    study: MovieStudy

    def __init__(self, study: MovieStudy, local: bool = True) -> None:
        super().__init__(study, local)
        self.data = data = survey_movie(study.dataset)
        if data.highest_rate <= study.min_rate:
            raise StriateError(
                f"No cell fires more than {study.min_rate:g} spikes a second during the movie; the highest rate is "
                f'{data.highest_rate:.3g}. Check "frame_rate" and the unit of the times, or lower "min_rate".'
            )
        stored_mb = (4 * data.n_bins * prod(data.shape) + 8 * data.n_counts) // 10**6
        self._table_needs = Needs(LIBRARIES_MB + 4 * stored_mb, stored_mb + 100, BASE_MINUTES + data.n_bins / 5000)
        self.recording = self._job(
            "import_recording", "recording", {"dataset": study.dataset.model_dump()}, (), study.dataset.files
        )
        history = {"history": study.window.history}
        self.neurons = self._job(
            "describe_neurons", "neurons", {"min_rate": study.min_rate, **history}, [self.recording]
        )
        self.scores = {model.label or model.name: self._plan_model(model) for model in study.models}
        shared = {"models": list(self.scores), "statistics": study.statistics.model_dump(), **history}
        self.statistics = self._job(
            "statistics",
            "statistics",
            shared | {"claims": file_digest(PUBLISHED)},
            [self.neurons, *self.scores.values()],
        )
        wanted = {
            "figure1": True,
            "figure2": data.n_repeats > 10,
            "figure3": True,
            "figure4": data.n_repeats > 0 or len(self.scores) > 1,
            "figure5": True,
        }
        self.figures = {
            name: self._job("plot", name, shared, [self.statistics]) for name, possible in wanted.items() if possible
        }
        settings = {"study": study.model_dump(), "figures": list(self.figures)}
        self.report = self._job("write_report", "report", settings, [self.statistics, *self.figures.values()])
        self._refuse_clashing_names()

    def summary(self) -> str:
        fits = len(self.scores) * self.study.folds.count
        return f"striate: {self.study.study} has {fits:,} fits of {self.data.n_neurons:,} neurons."

    def _plan_model(self, model: MovieModel) -> Job:
        study, label = self.study, model.label or model.name
        window = study.window.model_copy(update={"size": model.size or study.window.size})
        settings = {
            "model": model.name,
            "label": label,
            "window": window.model_dump(),
            "folds": study.folds.model_dump(exclude={"count"}),
        }
        bins = min(study.folds.train_bins, self.data.n_bins)
        width = 2 * window.history * prod(map(min, window.size, self.data.shape))
        memory = 24 * (bins + study.folds.test_bins) * width + 16 * width**2
        is_svm = model.name == "rbf_svm"
        memory += is_svm * (8 * bins**2 + 16 * 2048 * bins + 4 * 10**8)
        minutes = BASE_MINUTES + self.data.n_neurons * (bins**2 / 1e8 if is_svm else bins / 1e6)
        fold_needs = Needs(self._table_needs.mem_mb + int(memory / 1e6), minutes=minutes)
        folds = [
            self._job(
                "fit_fold", f"{label}-fold{number}", settings | {"fold": number}, [self.recording], (), fold_needs
            )
            for number in range(study.folds.count)
        ]
        return self._job("score", label, {"folds": study.folds.count}, [self.recording, *folds])
