"""The jobs of a study with images."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from striate.features.source import Download, Layer, Source
from striate.pipeline import needs
from striate.pipeline.catalogue import DEFAULT_SIZE
from striate.pipeline.figures import choose_architectures, choose_figures
from striate.pipeline.needs import Needs
from striate.pipeline.plan import Job, Plan
from striate.pipeline.runs import DOWNLOADS, Roster, Run
from striate.pipeline.steps import IMAGE_STEPS
from striate.pipeline.survey import survey
from striate.storage import file_digest
from striate.study.load import WORKFLOW_ROOT
from striate.study.schema import Study

_CADENA = "2e31e304e03d6357c98ac735a1fe5788"
CADENA_URL = f"https://doid.gin.g-node.org/{_CADENA}/{_CADENA}.zip"
PUBLISHED = WORKFLOW_ROOT / "resources/published/miao_tong_2024.yaml"

# A block of layers is extracted and fitted together. This bounds its disk (2 bytes a value) and memory.
BLOCK_VALUES, BLOCK_FEATURES = 2 * 10**9, 10**6


class ImagePlan(Plan):
    steps = IMAGE_STEPS
    tables = ("scores", "layers", "best")
    study: Study

    def __init__(self, study: Study, local: bool = True) -> None:
        super().__init__(study, local)
        self.data = survey(study.dataset, any(model.features for model in study.models))
        self.roster = Roster(study, self.results, self.data)
        self.runs = list(self.roster.runs.values())
        self.n_fits = sum(len(run.layers) for run in self.runs)
        self.inputs = {run.model: _input_in_words(run.source, self.data.white) for run in self.runs}
        self.downloads = dict(self.roster.downloads)
        self._table_needs = needs.table_needs(self.data, self.n_fits)

        self.recording = self._plan_recording()
        self.neurons = self._job("describe_neurons", "neurons", {}, [self.recording])
        self.blocks: dict[str, list[Job]] = {}
        for run in self.runs:
            self.blocks.setdefault(run.model, []).extend(self._plan_blocks(run))
        self.scores = {model: self._plan_scores(model) for model in self.blocks}
        self.statistics = self._plan_statistics()
        self._figure_specs = choose_figures(study, self.roster, self.data)
        self.figures = self._plan_figures()
        self.architectures = {
            name: self._job("tabulate", name, {"networks": networks}, [self.recording])
            for name, networks in choose_architectures(study).items()
        }
        self.report = self._plan_report()
        self._refuse_clashing_names()

    def summary(self) -> str:
        lines = [f"striate: {self.study.study} has {self.n_fits:,} fits of {self.data.n_neurons:,} neurons."]
        if further := sum(len(run.layers) * len(run.audit) for run in self.runs):
            lines[0] += f" The audit adds {further:,}."
        lines += ["  {model}: {why}".format(**o) for o in self.roster.omitted if o["why"].startswith("not run")]
        return "\n".join(lines)

    def kept_mb(self) -> float:
        """The disk that results take once the study has finished."""
        kept = ["import_recording", "preprocess"] + ["fit"] * self.study.keep_activations
        each_fit = self.data.n_neurons * (1.5 * self.data.n_images + 4000) / 1e6
        return self.n_fits * each_fit + sum(job.needs.disk_mb for job in self.jobs.values() if job.rule in kept)

    def refuse_if_too_large(self) -> None:
        super().refuse_if_too_large()
        if self.study.keep_activations and not any(job.receipt.exists() for job in self.jobs.values()):
            needs.refuse_beyond_limits(self.study, "Keeping every activation", Needs(0, round(self.kept_mb())), False)

    def _plan_recording(self) -> Job:
        dataset = self.study.dataset.model_copy(update={"url": None})
        if dataset.name == "cadena2019" and dataset.path is None:
            by_hand = [DOWNLOADS / name for name in ("cadena_ploscb_data.pkl", f"{_CADENA}.zip")]
            path = next(filter(Path.exists, by_hand), DOWNLOADS / "cadena2019.zip")
            self.downloads[path] = Download(file=path.name, url=self.study.dataset.url or CADENA_URL)
            dataset = dataset.model_copy(update={"path": path})
        self.dataset = dataset
        settings = {"dataset": dataset.model_dump()}
        return self._job("import_recording", "recording", settings, (), dataset.files, needs.recording_needs(self.data))

    def _plan_stimuli(self, source: Source) -> Job:
        size, colour = source.size, source.colour
        settings = {"framing": self.study.dataset.framing.model_dump(), "size": size, "colour": colour}
        job_needs = needs.stimuli_needs(self.data, size, colour)
        return self._job("preprocess", source.stimuli, settings, [self.recording], (), job_needs)

    def _plan_known_depth(self) -> Job:
        seen = Source(name="pixels", variant="base", size=DEFAULT_SIZE)
        settings = {"stimuli": seen.stimuli, "each": self.study.audit.known_depth}
        return self._job("simulate_known_depth", "known_depth", settings, [self.recording, self._plan_stimuli(seen)])

    def _plan_blocks(self, run: Run) -> Iterator[Job]:
        is_core = run.source.name == "ladder"
        budget = 0 if is_core else min(BLOCK_FEATURES, BLOCK_VALUES // self.data.n_images)
        after = [self.recording]
        after += [self._plan_stimuli(run.source)] if run.source.size else []
        after += [self._plan_known_depth()] if "known_depth" in run.audit else []
        for number, layers in enumerate(_blocks(run.layers, budget), 1):
            settings = {
                "run": run.model_copy(update={"layers": layers}).model_dump(),
                "keep": self.study.keep_activations,
            }
            yield self._job(
                "train_core" if is_core else "fit",
                f"{run.model}-{run.name}-" + (layers[0].name if is_core else f"part{number}"),
                settings,
                after,
                _files([run]),
                needs.core_needs(self.data, run, layers[0])
                if is_core
                else needs.block_needs(self.study, self.data, run, layers),
            )

    def runs_of(self, model: str) -> list[Run]:
        return [run for run in self.runs if run.model == model]

    def _plan_scores(self, model: str) -> Job:
        settings = {
            "runs": [run.model_dump() for run in self.runs_of(model)],
            "statistics": self.study.statistics.model_dump(exclude={"margin"}),
        }
        job_needs = needs.with_resamples(self._table_needs, self.data, self.study.statistics.resamples)
        return self._job("score", model, settings, [self.recording, *self.blocks[model]], (), job_needs)

    def _plan_family_check(self, model: str) -> Job:
        runs = [run for run in self.runs_of(model) if not run.source.seed]
        largest = max((block.needs for block in self.blocks[model]), key=lambda n: n.mem_mb)
        settings = {"runs": [run.model_dump() for run in runs], "statistics": self.study.statistics.model_dump()}
        return self._job("compare_families", model, settings, [self.neurons, self.scores[model]], _files(runs), largest)

    def _plan_statistics(self) -> Job:
        study = self.study
        lassos = {run.model: None for run in self.runs if run.readout.kind == "lasso" and run.source.name != "ladder"}
        checks = [self._plan_family_check(model) for model in lassos if study.compare_families]
        claims = study.dataset.name == "cadena2019" if study.claims is None else study.claims
        settings = {
            "models": list(self.scores),
            "networks": self.roster.networks,
            "compared": [check.name for check in checks],
            "margin": study.statistics.margin,
            "framing": study.dataset.framing.model_dump(),
            "claims": file_digest(PUBLISHED) if claims else None,
            "departures": _departures(study),
        }
        return self._job("statistics", "statistics", settings, [self.neurons, *self.scores.values(), *checks])

    def _plan_figures(self) -> dict[str, Job]:
        jobs = {}
        for name, figure in self._figure_specs.items():
            wanted = {selection.model for selection in (*figure.models, *(figure.scatter or ()))}
            models = [model for model in self.scores if model in wanted]
            settings = {
                "runs": [r.model_dump() for r in self.runs if figure.plot == "neurons" and not r.source.seed],
                "figure": figure.model_dump(),
                "models": models,
                "margin": self.study.statistics.margin,
                "framing": self.study.dataset.framing.model_dump(),
                "omitted": [entry for entry in self.roster.omitted if entry["model"] in wanted],
            }
            jobs[name] = self._job("plot", name, settings, [self.neurons, *(self.scores[m] for m in models)])
        return jobs

    def _plan_report(self) -> Job:
        settings = {
            "study": self.study.model_dump(),
            "figures": {name: figure.model_dump() for name, figure in self._figure_specs.items()},
            "architectures": list(self.architectures),
            "omitted": self.roster.omitted,
            "model_account": list(self.roster.account),
            "first_fits": {
                run.model: run.fit_path(self.results, run.layers[0].name)
                for run in sorted(self.runs, key=lambda run: run.source.weights is not None)
            },
            "inputs": self.inputs,
            "trained": {recipe.network: path for path, recipe in self.roster.training.items()},
        }
        after = [self.statistics, *self.figures.values(), *self.architectures.values()]
        return self._job("write_report", "report", settings, after)


def _files(runs: Sequence[Run]) -> list[Path]:
    return sorted({path for run in runs for path in run.source.files})


def _input_in_words(source: Source, white: float | None) -> str:
    if source.features:
        return f"precomputed, from {source.features.path.name}"
    words = ["colour" if source.colour else "grey", "z-scored with one mean and SD over all images"]
    if source.normalise and white:
        mean, sd = (", ".join(f"{value / white:.4g}" for value in values) for values in source.normalise)
        words[1] = f"scaled from 0 (black) to 1 (white), then normalised with mean {mean} and SD {sd}"
    if source.square:
        words.append(f"padded to {source.size} x {source.size} if not square")
    return ", ".join(words) + (f"; network from {source.library}" if source.library else "")


def _blocks(layers: Sequence[Layer], budget: int) -> list[list[Layer]]:
    """Consecutive layers whose features fit the budget; a wider layer stands alone.

    They are filled from the deep end, since each block pays for a pass up to its last layer.
    """
    blocks: list[list[Layer]] = [[]]
    for layer in reversed(layers):
        if blocks[0] and sum(member.n_features for member in (*blocks[0], layer)) > budget:
            blocks.insert(0, [])
        blocks[0].insert(0, layer)
    return blocks


def _departures(study: Study) -> list[str]:
    """The settings that differ from the paper's and bear on every fitted value."""
    readout, dataset = study.readout, study.dataset
    differences = {
        "exact solver": readout.solver != "adam",
        f"penalty {readout.penalty}": readout.penalty != 0.03,
        "Gaussian readout": readout.family == "gaussian",
        "exp link": readout.link != "elu",
        "another crop": dataset.crop != (80, 80) or dataset.centre is not None,
        "another split": dataset.split is not None,
    }
    return [name for name, differs in differences.items() if differs]
