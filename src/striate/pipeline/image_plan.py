"""The plan of a study with images."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from striate.errors import plural
from striate.features.source import DOWNLOADS, Download, Layer, Source
from striate.fitting.layers import ANALYSES, code_of_fits
from striate.models.kind import DEFAULT_SIZE, TrainedKind, model_kind
from striate.models.runs import Run
from striate.models.study_runs import StudyRuns
from striate.pipeline import resources
from striate.pipeline.figures import choose_architectures, choose_figures
from striate.pipeline.plan import Block, Plan
from striate.pipeline.resources import Resources
from striate.pipeline.sizes import recording_size
from striate.study.dataset import Dataset
from striate.study.load import WORKFLOW_ROOT
from striate.study.schema import Figure, Study

_CADENA = "2e31e304e03d6357c98ac735a1fe5788"
CADENA_URLS = (
    f"https://doid.gin.g-node.org/{_CADENA}/{_CADENA}.zip",
    "https://doi.gin.g-node.org/10.12751/g-node.2e31e3/10.12751_g-node.2e31e3.zip",
)
PUBLISHED = WORKFLOW_ROOT / "resources/published/miao_tong_2024.yaml"

# A block of layers is extracted and fitted together. This bounds its disk (2 bytes a value) and memory.
BLOCK_VALUES, BLOCK_FEATURES = 2 * 10**9, 10**6
SEEN_BY_TWINS = Source(name="pixels", variant="base", size=DEFAULT_SIZE)


class ImagePlan(Plan):
    study: Study
    figures: dict[str, Figure]

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.uses_gpu = study.device != "cpu"
        self.data = data = recording_size(study.dataset, study.groups, any(model.features for model in study.models))
        self.chosen = StudyRuns(
            study, self.results, data.image_shape, data.white, data.images, data.cohort_images, data.degrees
        )
        self.runs = list(self.chosen.runs.values())
        self.models = list(dict.fromkeys(run.model for run in self.runs))
        self.n_fits = sum(len(run.layers) for run in self.runs)
        self.inputs = {model: _input_in_words(self.runs_of(model), data.white) for model in self.models}
        self.downloads = dict(self.chosen.downloads)
        self.dataset = self._with_local_file(study.dataset)
        self.stimuli = {source.stimuli: source for source in (SEEN_BY_TWINS, *(run.source for run in self.runs))}

        self.usual_resources = resources.for_tables(data, self.n_fits, study.statistics.resamples)
        self.special_resources["read_recording", ""] = resources.for_recording(data)
        for name, source in self.stimuli.items():
            self.special_resources["preprocess", name] = resources.for_stimuli(data, source.size, source.colour)
        self.parts: dict[str, Run] = {}  # each block's share of its run
        for run in self.runs:
            self._plan_blocks(run)
        self.compared = self._plan_family_checks() if study.compare_families else []
        self.claims = study.dataset.name == "cadena2019" if study.claims is None else study.claims
        self.departures = _departures(study)
        self.tables = self._tables()
        self.figures = choose_figures(study, self.runs, self.chosen.networks, self.tables)
        self.architectures = choose_architectures(study)
        self._name_targets()

    def summary(self) -> str:
        lines = [
            f"striate: {self.study.study} has {plural(self.n_fits, 'fit')} of {plural(self.data.n_neurons, 'neuron')}."
        ]
        if further := sum(len(run.layers) * len(run.audit) for run in self.runs):
            lines[0] += f" The audit adds {further:,}."
        lines += ["  {model}: {why}".format(**o) for o in self.chosen.omitted if o["why"].startswith("not run")]
        return "\n".join(lines)

    @property
    def as_run(self) -> dict[str, Any]:
        """The study's settings. Those of its readout that it left to striate are not filled in as the lasso's."""
        return self.study.model_dump(mode="json") | {"readout": self.study.readout.model_dump(exclude_unset=True)}

    def runs_of(self, model: str) -> list[Run]:
        return [run for run in self.runs if run.model == model]

    def kept_mb(self) -> float:
        """The disk that results take once the study has finished."""
        kept = ["read_recording", "preprocess", *(["fit"] if self.study.keep_activations else [])]
        each_fit = (self.data.n_responses * (8 if self.data.n_folds > 1 else 1.5) + 4000 * self.data.n_neurons) / 1e6
        return self.n_fits * each_fit + sum(
            job.disk_mb for (rule, _), job in self.special_resources.items() if rule in kept
        )

    def refuse_too_much_to_keep(self) -> None:
        if self.study.keep_activations and not (self.results / "activations").exists():
            everything = Resources("Keeping every activation", 0, round(self.kept_mb()))
            resources.refuse_beyond_limits(self.study, [everything], local=False)

    def _with_local_file(self, dataset: Dataset) -> Dataset:
        if dataset.name != "cadena2019" or dataset.path:
            return dataset.model_copy(update={"url": None})
        by_hand = ["cadena_ploscb_data.pkl", *(url.rpartition("/")[2] for url in CADENA_URLS)]
        file = next((name for name in by_hand if (DOWNLOADS / name).exists()), "cadena2019.zip")
        self.downloads[file] = Download(file=file, urls=(dataset.url,) if dataset.url else CADENA_URLS)
        return dataset.model_copy(update={"path": DOWNLOADS / file, "url": None})

    def _plan_blocks(self, run: Run) -> None:
        is_trained = isinstance(model_kind(run.source), TrainedKind)
        budget = 0 if is_trained else min(BLOCK_FEATURES, BLOCK_VALUES // self.data.n_images)
        for number, layers in enumerate(_blocks(run.layers, budget), 1):
            name = f"{run.model}-{run.name}-{number}"
            flag = self.results / "flags" / run.model / run.name / f"part{number}.done"
            self.parts[name] = part = run.model_copy(update={"layers": layers})
            self.blocks[name] = Block(run.model, flag, self._fits(part, ["", *run.audit]), self._fits(part, ANALYSES))
            needed = resources.for_block(self.study, self.data, part)
            self.special_resources["extract", name] = self.special_resources["fit", name] = needed

    def _fits(self, run: Run, analyses: Collection[str]) -> dict[Path, str]:
        return {
            run.fit_path(self.results, layer.name, analysis): code_of_fits(run, analysis)
            for layer in run.layers
            for analysis in analyses
        }

    def _plan_family_checks(self) -> list[str]:
        """The models whose readout has a Poisson family. Any of their layers may be the one to refit."""
        largest: dict[str, Resources] = {}
        for name, run in self.parts.items():
            if run.readout.kind in ("lasso", "field", "blend") and not isinstance(model_kind(run.source), TrainedKind):
                job = self.special_resources["fit", name]
                largest[run.model] = max(job, largest.get(run.model, job), key=lambda job: job.mem_mb)
        self.special_resources |= {("compare_families", model): job for model, job in largest.items()}
        return list(largest)

    def _tables(self) -> list[str]:
        variants = {(run.model, run.source.size, run.source.variant) for run in self.runs}
        applies = {
            "ceiling": self.data.n_repeats > 1,
            "subgroups": self.data.has_subgroups,
            "groups": self.data.n_groups,
            "group_tests": self.data.n_groups,
            "partition": len(self.models) > 1,
            **dict.fromkeys(("combined", "combined_layers", "combined_neurons"), self.n_fits > 1),
            "control_tests": any(
                name != "random" and (model, size, "random") in variants for model, size, name in variants
            ),
            "tuned": any("tuned" in run.audit for run in self.runs),
            "known_depth": any("known_depth" in run.audit for run in self.runs),
            "families": self.compared,
            "claims": self.claims,
        }
        always = ["scores", "layers", "best", "findings", "layer_tests", "model_tests", "neuron_tests"]
        return always + [name for name in applies if applies[name]]


def _input_in_words(runs: Sequence[Run], white: float | None) -> str:
    source, sizes = runs[0].source, " and ".join(map(str, sorted({run.source.size for run in runs})))
    if source.features:
        return f"precomputed, from {source.features.path.name}"
    words = ["colour" if source.colour else "grey", "z-scored with one mean and SD over all images"]
    if source.normalise and white:
        mean, sd = (", ".join(f"{value / white:.4g}" for value in values) for values in source.normalise)
        words[1] = f"scaled from 0 (black) to 1 (white), then normalised with mean {mean} and SD {sd}"
    if source.square:
        words.append("padded to a square")
    return ", ".join([*words, f"at {sizes} px"]) + (f"; network from {source.library}" if source.library else "")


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
        f"{readout.kind} readout": readout.kind != "lasso",
        "a refit on validation images": readout.refit is not False and readout.solver != "adam",
        "exact solver": readout.solver != "adam",
        f"penalty {readout.penalty}": readout.penalty != 0.03,
        "Gaussian readout": readout.family == "gaussian",
        "exp link": readout.link != "elu",
        "another crop": dataset.crop != (80, 80) or dataset.centre is not None,
        "another split": dataset.split is not None,
        "a choice of neurons": bool(dataset.neurons.select or dataset.neurons.min_reliability),
    }
    return [name for name, differs in differences.items() if differs]
