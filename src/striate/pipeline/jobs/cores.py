"""Training one rung of the depth ladder, which reads the images themselves."""

from functools import partial

from striate.compute import torch_device
from striate.cores.fit import fit_core
from striate.features.source import Layer
from striate.pipeline.jobs import Context
from striate.pipeline.jobs.fits import Fitter, LayerWork
from striate.pipeline.runs import Run
from striate.storage import open_store


class _CoreWork(LayerWork):
    step = "train_core"

    def extract(self, every: bool) -> None:
        pass

    def fitter(self, layer: Layer) -> Fitter:
        images, seed = open_store(self.stimuli).images.values, self.run.source.seed or 0
        return partial(fit_core, images, layer, seed, torch_device(self.job.device))


def train_core(job: Context) -> None:
    _CoreWork(job, Run(**job.settings["run"])).fit(keep_activations=True)
