"""Training a network on ImageNet. The job starts torchrun, which runs this module in each process."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import torch

from striate.compute import torch_device
from striate.errors import StriateError
from striate.pipeline.jobs import Context
from striate.progress import log
from striate.storage import replacing
from striate.tables import write_table
from striate.training.data import ImagenetData
from striate.training.imagenet import classifier, train
from striate.training.recipes import Recipe


def train_network(job: Context) -> None:
    processes = job.settings["processes"]
    # A mistake is caught here, where it can be told plainly, rather than inside torchrun.
    torch_device(job.device)
    ImagenetData(Recipe(**job.settings["recipe"]), 0, processes, 0)
    threads = max(1, job.threads // processes)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    arguments = json.dumps(job.settings | {"device": job.device, "threads": threads})
    with subprocess.Popen(
        [*torchrun, f"--nproc-per-node={processes}", "-m", __name__, arguments],
        env=os.environ | {"OMP_NUM_THREADS": str(threads)},
        stderr=subprocess.PIPE,
        text=True,
    ) as training:
        for line in training.stderr or ():
            log.info(line.rstrip())
    if training.returncode:
        raise StriateError(f"Training {job.name} stopped; its log says why. Run again to resume from the last epoch.")


def _train_in_this_process(settings: dict) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    recipe, weights = Recipe(**settings["recipe"]), Path(settings["weights"])
    network = classifier(recipe)
    workers = settings["threads"] - 1 if settings["device"] == "cuda" else 0
    history = train(network, recipe, weights.with_name("checkpoint.pt"), torch_device(settings["device"]), workers)
    if os.environ["RANK"] == "0":
        write_table(pd.DataFrame(history), weights.with_name("history.csv"))
        with replacing(weights) as partial:
            torch.save(network.cpu().state_dict(), partial)


if __name__ == "__main__":
    _train_in_this_process(json.loads(sys.argv[1]))
