"""Real neurons and real weights. These need STRIATE_TEST_DATA and a download."""

import shutil
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from helpers import snakemake, table, write_study
from test_features import activations, taps_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def vgg16_weights():
    try:
        return Path(huggingface_hub.hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    except OSError as error:
        pytest.skip(f"VGG-16's weights cannot be downloaded: {error}")


def test_trained_vgg16_equals_timms(vgg16_weights):
    theirs = timm.create_model("vgg16.tv_in1k", pretrained=True).features
    ours = activations("vgg16", "pretrained", weights=vgg16_weights)
    for mine, expected in zip(ours.values(), taps_of(theirs), strict=True):
        torch.testing.assert_close(mine, expected, rtol=1e-4, atol=1e-3)


def test_trained_vgg16_predicts_macaque_v1(real_data, vgg16_weights, workdir):
    Path("resources/downloads").mkdir(parents=True)
    shutil.copy(vgg16_weights, "resources/downloads/vgg16.tv_in1k.safetensors")
    folder = real_data / "macaque_v1_patterns"
    write_study(
        dataset={"stimuli": str(folder / "stimuli.npz"), "responses": str(folder / "responses.npy"), "crop": 40},
        models=[{"name": "vgg16", "layers": ["conv3_1"], "controls": ["random"]}],
    )
    snakemake("statistics")
    r = table("layers").set_index("variant").r
    assert r["pretrained"] >= 0.68
    assert r["pretrained"] > r["random"]
    assert set(table("scores").family) == {"gaussian"}
