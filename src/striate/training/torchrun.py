"""Training a network on ImageNet. The job starts torchrun, which runs this module in each process."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import torch

from striate.compute import torch_device
from striate.errors import StriateError
from striate.progress import log
from striate.storage import replacing
from striate.tables import write_table
from striate.training.data import ImagenetData
from striate.training.imagenet import classifier, train
from striate.training.recipes import Recipe


def train_network(recipe: Recipe, weights: Path, processes: int, threads: int, device: str) -> None:
    # A mistake is caught here, where it can be told plainly, rather than inside torchrun.
    torch_device(device)
    ImagenetData(recipe, 0, processes, 0)
    threads = max(1, threads // processes)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    arguments = [recipe.model_dump_json(), str(weights), device, str(threads)]
    with subprocess.Popen(
        [*torchrun, f"--nproc-per-node={processes}", "-m", __name__, *arguments],
        env=os.environ | {"OMP_NUM_THREADS": str(threads)},
        stderr=subprocess.PIPE,
        text=True,
    ) as training:
        for line in training.stderr or ():
            log.info(line.rstrip())
    if training.returncode:
        raise StriateError(
            f"Training {recipe.network} stopped; its log says why. Run again to resume from the last epoch."
        )


def _train_in_this_process(recipe: Recipe, weights: Path, device: str, threads: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    network, workers = classifier(recipe), threads - 1 if device == "cuda" else 0
    history = train(network, recipe, weights.with_name("checkpoint.pt"), torch_device(device), workers)
    if os.environ["RANK"] == "0":
        write_table(pd.DataFrame(history), weights.with_name("history.csv"))
        with replacing(weights) as partial:
            torch.save(network.cpu().state_dict(), partial)


if __name__ == "__main__":
    _train_in_this_process(Recipe.model_validate_json(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
