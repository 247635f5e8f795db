"""Other people's networks, of each family, against their own libraries."""

import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import plan_study, run_study
from safetensors.torch import save_file
from torchvision.models.feature_extraction import create_feature_extractor

from striate import StriateError
from striate.features.foreign import construct
from striate.models.extractors import build_extractor

slow = pytest.mark.slow


def activations(run, images):
    """The images are taken to be normalised already."""
    source = run.source.model_copy(update={"normalise": None})
    with torch.no_grad():
        return dict(build_extractor(source, run.layers, images.shape[2:], torch.device("cpu"))(images))


def as_if_trained(network, size):
    """With statistics that keep activations alive to the last block, and no branch at zero."""
    for parameter in network.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    for module in network.modules():
        module.momentum = 1
    with torch.no_grad():
        network.train()(torch.randn(2, 3, size, size))
    return network.eval()


def under_older_names(name, state):
    """As torchvision's published files have them."""
    if name.startswith(("densenet", "vit")):
        state = {key: value for key, value in state.items() if "num_batches_tracked" not in key}
        for new, old in (
            (r"(denselayer\d+\.\D+)([12])", r"\1.\2"),
            (r"mlp\.0", "mlp.linear_1"),
            (r"mlp\.3", "mlp.linear_2"),
        ):
            state = {re.sub(new, old, key): value for key, value in state.items()}
    return state


def assert_same(ours, theirs, channels_last=False):
    if theirs.ndim == 3:
        theirs = theirs[:, -ours.shape[1] * ours.shape[2] :].reshape(ours.shape)
    elif not channels_last:
        theirs = theirs.permute(0, 2, 3, 1)
    assert theirs.std(0).mean() > 0
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-3 * theirs.abs().max().item())


@pytest.mark.parametrize(
    ("name", "block"),
    [
        ("mobilenet_v3_small", "features.5"),
        ("mnasnet0_5", "layers.9.1"),
        *(
            pytest.param(*case, marks=slow)
            for case in {
                "googlenet": "inception4a",
                "inception_v3": "Mixed_5c",
                "efficientnet_b0": "features.3.1",
                "mobilenet_v2": "features.5",
                "densenet121": "features.denseblock2",
                "resnet18": "layer2.1",
                "regnet_y_400mf": "trunk_output.block2.block2-1",
                "shufflenet_v2_x0_5": "stage3.2",
                "squeezenet1_1": "features.6",
                "convnext_tiny": "features.3.1",
                "swin_t": "features.3.1",
                "vit_b_32": "encoder.layers.encoder_layer_3",
            }.items()
        ),
    ],
)
def test_torchvisions_published_weights_load_and_give_its_own_activations(name, block, lab):
    torch.manual_seed(0)
    size = 224 if name.startswith(("vit", "inception")) else 64
    legacy = {"transform_input": True, "init_weights": True} if name in ("googlenet", "inception_v3") else {}
    theirs = as_if_trained(torchvision.models.get_model(name, **legacy), 299 if name == "inception_v3" else size)
    (run,) = plan_study(models=[{"name": name, "sizes": [size]}]).runs
    run.source.weights.parent.mkdir(parents=True)
    torch.save(under_older_names(name, theirs.state_dict()), run.source.weights)
    names = [layer.name for layer in run.layers]
    assert block in names
    assert not any(other.startswith(f"{block}.") for other in names)

    images = torch.randn(2, 3, *layer_input(run))
    with torch.no_grad():
        expected = create_feature_extractor(theirs, {block: block}, suppress_diff_warning=True)(images)[block]
    assert_same(activations(run, images)[block], expected, channels_last=name == "swin_t")
    run.source.weights.rename("mine.pt")
    (run,) = plan_study(models=[{"name": name, "sizes": [size], "weights": "mine.pt", "layers": [block]}]).runs
    assert_same(activations(run, images)[block], expected, channels_last=name == "swin_t")


def layer_input(run):
    """The lab's images are 24 x 28."""
    size = run.source.size
    return (size, size) if run.source.square else (round(size * 24 / 28), size)


@pytest.mark.parametrize(
    ("name", "block", "index"),
    [
        pytest.param("swin_tiny_patch4_window7_224", "layers.0.blocks.1", 0, marks=slow),
        pytest.param("efficientnet_b0", "blocks.2.1", 2, marks=slow),
        pytest.param("resnet18", "layer2.1", 2, marks=slow),
        pytest.param("convnext_atto", "stages.1.blocks.1", 1, marks=slow),
        pytest.param("levit_128s", "stages.1.blocks.2", 1, marks=slow),
        pytest.param("deit_tiny_distilled_patch16_224", "blocks.3", 3, marks=slow),
    ],
)
def test_timms_published_weights_load_and_give_its_own_activations(name, block, index, lab):
    torch.manual_seed(0)
    theirs = as_if_trained(timm.create_model(name), 224)
    (run,) = plan_study(models=[{"name": f"timm/{name}", "sizes": [224]}]).runs
    run.source.weights.parent.mkdir(parents=True)
    save_file({key: value.contiguous() for key, value in theirs.state_dict().items()}, run.source.weights)
    images = torch.randn(2, 3, *layer_input(run))
    with torch.no_grad():
        (expected,) = theirs.forward_intermediates(images, [index], intermediates_only=True)
    assert_same(activations(run, images)[block], expected)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("resnet18", "layer1.0", "layer1.1"), ("convnext_atto", "stages.0.blocks.0", "stages.0.blocks.1")],
)
def test_each_block_of_an_untrained_control_does_something(name, first, second, lab):
    (run,) = plan_study(models=[{"name": f"timm/{name}", "weights": "random", "layers": [first, second]}]).runs
    images = torch.randn(2, 3, *layer_input(run))
    found = activations(run, images)
    assert (found[second] - found[first]).std() > 0.01 * found[first].std()
    # Fits that were stored with the branches shut still predict with them shut.
    stored = run.model_copy(update={"source": run.source.model_copy(update={"open_branches": False})})
    torch.testing.assert_close(*activations(stored, images).values(), atol=1e-4, rtol=1e-4)


def own(code, **settings):
    Path("net.py").write_text(f"import numpy, torch, torchvision\nfrom torch import nn\n{code}")
    return {
        "name": "mine",
        "factory": "net.py:Net",
        "weights": "random",
        "normalise": "zscore",
        "sizes": [28],
        **settings,
    }


def test_a_wrapped_network_gets_its_blocks(lab):
    code = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = torchvision.models.resnet18(), nn.Linear(1000, 2)
    def forward(self, x):
        return self.head(self.backbone(x / 2))
"""
    wrapped, bare = (plan_study(models=[model]).runs[0].layers for model in (own(code), "resnet18"))
    assert [layer.name for layer in wrapped] == [f"backbone.{layer.name}" for layer in bare]


def test_tokens_first_and_channels_last_with_as_many_channels_as_places(lab):
    code = """
class Last(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.last, self.mix = nn.Conv2d(3, 4, (6, 7), (6, 7)), Last(), nn.Linear(4, 4)
        self.blocks = nn.Sequential(*[nn.TransformerEncoderLayer(4, 2, 8) for _ in range(2)])
    def forward(self, x):
        return self.blocks(self.mix(self.last(self.embed(x))).flatten(1, 2).transpose(0, 1)).mean(0)
"""
    (run,) = plan_study(models=[own(code)]).runs
    network, images = construct(run.source), torch.randn(4, 3, 24, 28)
    mixed = network.mix(network.last(network.embed(images)))
    found = activations(run, images)
    torch.testing.assert_close(found["mix"], mixed)
    tokens = network.blocks(mixed.flatten(1, 2).transpose(0, 1))
    torch.testing.assert_close(found["blocks.1"], tokens.transpose(0, 1).reshape(4, 4, 4, 4))


@pytest.mark.parametrize("kind", ["half", "bfloat16", "double"])
def test_a_network_of_another_precision_runs_in_float32(kind, lab):
    code = f"def Net():\n    return nn.Sequential(nn.Conv2d(3, 2, 4, 4), nn.ReLU()).{kind}()"
    assert run_study(models=[own(code)]).r.mean() > 0.5


NOISY = """
generator = torch.Generator()
class Noise(nn.Module):
    def forward(self, x):
        return x + {}
def Net():
    return nn.Sequential(nn.Conv2d(3, 2, 4, 4), Noise())
"""


@pytest.mark.parametrize(
    "noise", ["torch.randn_like(x)", "torch.tensor(numpy.random.rand(*x.shape)).float()", "x.mean(0)"]
)
def test_an_images_activations_depend_on_neither_chance_nor_its_batch(noise, lab):
    plan = plan_study(models=[own(NOISY.format(noise), layers=["1"])])
    images = torch.randn(5, 3, 24, 28)
    first, second = (activations(plan.runs[0], batch)["1"] for batch in (images, images[2:]))
    assert torch.equal(first[2:], second)
    assert "shown alone" in next(iter(plan.chosen.account))
    assert np.ptp(first.numpy(), axis=0).all()


def test_noise_that_cannot_be_seeded_is_refused(lab):
    with pytest.raises(StriateError, match="not deterministic"):
        plan_study(models=[own(NOISY.format("torch.randn(x.shape, generator=generator)"))])


def test_a_nonlinearity_that_is_called_as_a_function_is_part_of_its_layer(lab):
    code = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.top = nn.Conv2d(3, 4, 3).half(), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3)
    def forward(self, x):
        return self.top(nn.functional.relu(self.norm(self.conv(x.half())))).relu()
"""
    (run,) = plan_study(models=[own(code)]).runs
    assert [layer.name for layer in run.layers] == ["norm+relu", "top+relu"]
    network, images = construct(run.source), torch.randn(2, 3, 24, 28).half().float()
    assert_same(activations(run, images)["norm+relu"], network.norm(network.conv(images)).relu())


def test_a_grey_network_with_no_convolution_gets_one_channel(lab):
    code = "def Net():\n    return nn.Sequential(nn.Flatten(), nn.Linear(24 * 28, 9), nn.ReLU())"
    assert run_study(models=[own(code)]).layer.unique().tolist() == [2]
    with pytest.raises(StriateError, match="cannot take an input"):
        plan_study(models=[own(code, sizes=[20])])


def test_a_class_token_after_the_patches_is_not_one_of_them(lab):
    code = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.block = nn.Conv2d(3, 8, 4, 4), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    def forward(self, x):
        return self.block(nn.functional.pad(self.embed(x).flatten(2).transpose(1, 2), (0, 0, 0, 1), value=1))
"""
    (run,) = plan_study(models=[own(code, layers=["block"])]).runs
    images = torch.randn(2, 3, 24, 28)
    assert_same(activations(run, images)["block"], construct(run.source)(images)[:, :-1])


def test_a_map_with_as_many_channels_as_rows_and_columns(lab):
    np.save("images.npy", lab[0][:, :, :24])
    (run,) = plan_study(
        models=[{"name": "convnext_atto", "weights": "random", "sizes": [160], "layers": ["stages.0.blocks.1"]}]
    ).runs
    network, images = construct(run.source), torch.randn(2, 3, 160, 160)
    assert run.layers[0].shape == (40, 40, 40)
    assert_same(activations(run, images)["stages.0.blocks.1"], network.stages[0](network.stem(images)))
