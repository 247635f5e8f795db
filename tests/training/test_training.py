import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, command, snakemake, table, write_study
from PIL import Image
from torch import nn

from striate.study.models import Imagenet
from striate.training import imagenet
from striate.training.recipes import Recipe, recipe_for

CPU = torch.device("cpu")


def make_folder(root, per_class=12):
    """Two classes: horizontal and vertical stripes."""
    rng = np.random.default_rng(0)
    for part, count in (("train", per_class), ("val", 3)):
        for label in range(2):
            (root / part / str(label)).mkdir(parents=True)
            for number in range(count):
                stripes = np.sin(np.indices((48, 48))[label] / 1.5 + rng.uniform(0, 6))
                Image.fromarray(np.uint8(128 + 120 * stripes)).save(root / part / str(label) / f"{number}.png")


def train_tiny(checkpoint, epochs=8, device=CPU):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 8, 5), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))
    settings = {"epochs_per_rate": 6, "weight_decay": 1e-4, "batch_size": 8, "image_size": 24, "learning_rate": 0.05}
    recipe = Recipe(network="tiny", data="folder", epochs=epochs, **settings)
    return imagenet.train(network, recipe, Path(checkpoint), device), network.state_dict()


@pytest.fixture
def whole(workdir):
    make_folder(Path("folder"))
    return train_tiny("whole.pt")


def test_the_loss_falls(whole):
    history, _ = whole
    assert history[-1]["loss"] < history[0]["loss"] / 2
    assert history[-1]["top1"] == 1


def test_an_interrupted_run_resumes_exactly(whole, monkeypatch):
    batches, started = imagenet.ImagenetData.training_batches, []

    def interrupted(data, epoch):
        started.append(epoch)
        if len(started) == 4:
            raise KeyboardInterrupt
        return batches(data, epoch)

    monkeypatch.setattr(imagenet.ImagenetData, "training_batches", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_tiny("cut.pt")
    history, state = train_tiny("cut.pt")
    assert started == [0, 1, 2, 3, 3, 4, 5, 6, 7]
    assert history == whole[0]
    torch.testing.assert_close(state, whole[1], rtol=0, atol=0)


def test_two_processes_agree_with_one(whole):
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command(*torchrun, __file__, "two.pt", PYTHONPATH=str(ROOT / "tests"), GLOO_SOCKET_IFNAME="lo")
    saved = torch.load("two.pt")
    torch.testing.assert_close(saved["state_dict"], dict(whole[1]), rtol=1e-3, atol=1e-4)
    assert saved["history"][-1] == pytest.approx(whole[0][-1], rel=1e-3)


@pytest.mark.parametrize(("name", "side"), [("alexnet_modified", 9), ("vgg19_stride3", 2), ("vgg19_stride2x2", 1)])
def test_the_whole_networks_classify_224_pixels(name, side):
    with torch.device("meta"):
        network = imagenet.classifier(recipe_for(name, Imagenet(path=".")))
        assert network.features(torch.zeros(1, 3, 224, 224)).shape == (1, 512, side, side)
        assert network(torch.zeros(1, 3, 224, 224)).shape == (1, 1000)


@pytest.mark.slow
def test_the_workflow_trains_a_network_and_fits_it(lab):
    make_folder(Path("folder"), per_class=2)
    write_study(
        models=[{"name": "alexnet_modified", "layers": ["conv1"]}],
        imagenet={"path": "folder", "epochs": 1, "batch_size": 2, "processes": 2},
    )
    snakemake(GLOO_SOCKET_IFNAME="lo")
    assert set(table("scores").variant) == {"pretrained"}
    assert "top-1 accuracy" in Path("results/s/report.html").read_text()


if __name__ == "__main__":
    train_tiny(sys.argv[1])
