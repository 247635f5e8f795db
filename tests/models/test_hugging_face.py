"""Hugging Face models by name, transformers at other sizes, and factories that load their own weights."""

from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
import transformers
from helpers import fit_times, plan_study, refitted, run_study
from safetensors.torch import save_file
from test_own_models import extract

from striate import StriateError
from striate.features import hugging_face

TINY = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
SCALE = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "size": 32}


@pytest.fixture
def publish(lab, monkeypatch):
    """Stands in for the hub, with weights that are already downloaded."""

    def as_tiny(network):
        files = {"config.json": network.config.to_dict(), "preprocessor_config.json": SCALE}
        monkeypatch.setattr(hugging_face, "_settings", lambda repository, file: files[file])
        network.save_pretrained("saved")
        Path("resources/downloads").mkdir(parents=True, exist_ok=True)
        Path("saved/model.safetensors").rename("resources/downloads/lab--tiny.safetensors")
        return network.eval()

    return as_tiny


def test_a_vit_equals_the_librarys_own_at_any_size_that_its_patches_tile(publish):
    theirs = publish(
        transformers.ViTForImageClassification(transformers.ViTConfig(**TINY, image_size=32, patch_size=8))
    )
    assert [run.source.size for run in plan_study(models=["hf/lab/tiny"]).runs] == [32]
    (run,) = plan_study(models=[{"name": "hf/lab/tiny", "sizes": [48]}]).runs
    images = 255 * torch.rand(2, 1, 48, 48)
    ours = extract(run, images)
    inputs = (images.expand(-1, 3, -1, -1) / 255 - 0.5) / 0.25
    states = theirs(inputs, interpolate_pos_encoding=True, output_hidden_states=True).hidden_states
    assert len(ours) == len(states)
    for mine, tokens in zip(ours.values(), states, strict=True):
        torch.testing.assert_close(mine, tokens[:, 1:].view(2, 6, 6, 8))
    with pytest.raises(StriateError, match=r"do not tile 50\. Try 48 or 56"):
        plan_study(models=[{"name": "hf/lab/tiny", "sizes": [50]}])

    save_file({"other": torch.zeros(1)}, "resources/downloads/lab--tiny.safetensors")
    with pytest.raises(StriateError, match="has no weights for"):
        extract(run, images)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda: transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=4)), "not a vision model"),
        (lambda: transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY, image_size=32, patch_size=8)), "shuffles"),
    ],
)
def test_models_that_give_no_maps_are_refused(network, message, publish):
    publish(network())
    with pytest.raises(StriateError, match=message):
        plan_study(models=["hf/lab/tiny"])


def test_a_timm_transformer_takes_another_size_as_timm_resamples_it(lab):
    name, file = (
        "vit_tiny_patch16_224",
        Path("resources/downloads/vit_tiny_patch16_224.augreg_in21k_ft_in1k.safetensors"),
    )
    file.parent.mkdir(parents=True)
    save_file((theirs := timm.create_model(name, dynamic_img_size=True).eval()).state_dict(), file)
    (run,) = plan_study(models=[{"name": name, "sizes": [64], "layers": ["blocks.0"], "normalise": "zscore"}]).runs
    images = torch.randn(2, 3, 64, 64)
    expected = theirs.forward_intermediates(images, [0], intermediates_only=True)[0].permute(0, 2, 3, 1)
    torch.testing.assert_close(extract(run, images)["blocks.0"], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_published_models_equal_the_librarys_own(name, lab):
    try:
        weights = huggingface_hub.hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    (run,) = plan_study(models=[{"name": f"hf/{name}", "sizes": [56], "weights": weights, "normalise": "zscore"}]).runs
    images = torch.randn(2, 3, 56, 56) if run.source.square else torch.randn(2, 3, 48, 56)
    last = transformers.AutoModel.from_pretrained(name)(images, output_hidden_states=True).hidden_states[-1]
    expected = last[:, 1:].view(2, 4, 4, -1) if last.ndim == 3 else last.permute(0, 2, 3, 1)
    assert 12 < len(run.layers) < 20
    torch.testing.assert_close(extract(run, images)[run.layers[-1].name], expected, atol=1e-3, rtol=1e-3)


LOADS_ITSELF = """
import torch
from safetensors.torch import load_file

def build():
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 3, 3, 2), torch.nn.ReLU(), torch.nn.Conv2d(3, 3, 1))
    network[0].load_state_dict({})
    return network
"""


@pytest.mark.parametrize(
    ("load", "save", "file"), [("torch.load", torch.save, "w.pt"), ("load_file", save_file, "w.safetensors")]
)
def test_a_factory_may_load_its_own_weights_and_new_ones_refit_it(load, save, file, lab):
    Path("net.py").write_text(LOADS_ITSELF.format(f"{load}({file!r})"))
    save(torch.nn.Conv2d(1, 3, 3, 2).state_dict(), file)
    model = {"name": "mine", "factory": "net.py:build", "normalise": "zscore", "sizes": [14], "layers": ["1"]}
    assert set(run_study(models=[model]).variant) == {"pretrained"}
    before = fit_times()
    save(torch.nn.Conv2d(1, 3, 3, 2).state_dict(), file)
    run_study(models=[model])
    assert refitted(before) == set(before)

    with pytest.raises(StriateError, match=r'needs "weights".* 2 depends on the seed'):
        plan_study(models=[model | {"layers": ["2"]}])
    with pytest.raises(StriateError, match="cannot make an untrained network"):
        plan_study(models=[model | {"controls": ["random"]}])
