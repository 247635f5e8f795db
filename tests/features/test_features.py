import argparse
import os

import numpy as np
import pytest
import timm
import torch
import torchvision
import xarray as xr
from PIL import Image
from safetensors.torch import save_file
from scipy import ndimage
from torch import nn

from striate import LassoReadout, StriateError
from striate.features.architectures import ARCHITECTURES, network_layers
from striate.features.gabor import filter_bank
from striate.features.gabor_grid import gabor_layers
from striate.features.networks import convolutional_part
from striate.features.source import Layer, Source
from striate.features.store import Activations, write_activations
from striate.models.extractors import build_extractor
from striate.stimuli.preprocess import preprocess
from striate.study.dataset import Framing
from striate.study.models import GaborGrid

CPU = torch.device("cpu")
IMAGES = torch.randn(3, 1, 40, 40, generator=torch.Generator().manual_seed(0))


def activations(name, variant="random", layers=None, images=IMAGES, **settings):
    source = Source(name=name, variant=variant, size=40, **settings)
    layers = layers or [layer for layer in network_layers(name, (40, 40)) if layer.n_features]
    with torch.no_grad():
        found = {key: values.clone() for key, values in build_extractor(source, layers, (40, 40), CPU)(images)}
    assert [values.shape[1:] for values in found.values()] == [layer.shape for layer in layers]
    return found


def taps_of(features):
    values = IMAGES.expand(-1, 3, -1, -1)
    for module in features:
        values = module(values)
        if not isinstance(module, nn.Conv2d):
            yield values.detach().permute(0, 2, 3, 1).clone()


def test_preprocessing_is_crop_bicubic_and_one_z_score():
    images = np.random.default_rng(0).uniform(0, 255, (5, 140, 140))
    ours = preprocess(images, Framing(crop=80), 40, False).images.values[..., 0]
    theirs = nn.functional.interpolate(
        torch.tensor(images[:, None, 30:110, 30:110]), 40, mode="bicubic", antialias=True
    )
    np.testing.assert_allclose(ours, ((theirs - theirs.mean()) / theirs.std(correction=0))[:, 0], atol=1e-4)


def test_an_off_centre_crop_keeps_its_aspect_ratio():
    images = np.random.default_rng(0).uniform(0, 255, (5, 60, 90)).astype(np.float32)
    stimuli = preprocess(images, Framing(crop=(20, 40), centre=(15, 60)), 20, False)
    expected = Image.fromarray(images[2, 5:25, 40:80]).resize((20, 10), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(stimuli.images[2, ..., 0] * stimuli.sd + stimuli.attrs["mean"], expected, atol=1e-3)


@pytest.mark.parametrize("name", ["vgg16", "vgg19"])
def test_vgg_activations_equal_timms(name, tmp_path):
    with torch.device("meta"):
        features = timm.create_model(name).features
    features.to_empty(device="cpu")
    for module in features:
        getattr(module, "reset_parameters", lambda: None)()
    save_file({f"features.{k}": v for k, v in features.state_dict().items()}, tmp_path / "w.safetensors")
    ours = activations(name, "pretrained", weights=tmp_path / "w.safetensors")
    for mine, theirs in zip(ours.values(), taps_of(features), strict=True):
        torch.testing.assert_close(mine, theirs)


@pytest.mark.parametrize(
    "save",
    [
        lambda state: state,
        lambda state: {f"module.{k}": v for k, v in state.items()},
        lambda state: {k.replace("features.", "features.module."): v for k, v in state.items()},
        lambda state: {"epoch": 3, "args": argparse.Namespace(lr=0.1), "state_dict": state},
    ],
)
def test_alexnet_checkpoints_give_torchvisions_activations(save, tmp_path, alexnet):
    torch.save(save({f"features.{k}": v for k, v in alexnet.state_dict().items()}), tmp_path / "w.pt")
    ours = activations("alexnet", "pretrained", weights=tmp_path / "w.pt")
    for mine, theirs in zip(ours.values(), taps_of(alexnet[:-1]), strict=True):
        torch.testing.assert_close(mine, theirs)


@pytest.fixture(scope="module")
def alexnet():
    return torchvision.models.alexnet().features


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"features.0.weight": torch.zeros(64, 3, 11, 11)}, 'no weights for "features.0.bias"'),
        ({"features.0.weight": torch.zeros(1), "features.0.bias": torch.zeros(64)}, "has shape"),
        ({"run": os.getcwd}, "could run code"),
        ([1, 2], "no state dict"),
    ],
)
def test_a_wrong_checkpoint_is_refused(content, message, tmp_path):
    torch.save(content, tmp_path / "w.pt")
    with pytest.raises(StriateError, match=message):
        activations("alexnet", "pretrained", network_layers("alexnet", (40, 40))[:1], weights=tmp_path / "w.pt")


def test_single_relu_is_the_same_network_with_only_its_last_relu():
    torch.manual_seed(4)
    network = convolutional_part(ARCHITECTURES["alexnet_modified"], "pytorch")
    ours = activations("alexnet_modified", "single_relu", seed=4)
    ends = [i for i, module in enumerate(network) if not isinstance(module, nn.Conv2d)]
    for end, mine in zip(ends, ours.values(), strict=True):
        last = max(i for i in range(end + 1) if isinstance(network[i], nn.ReLU))
        kept = [m for i, m in enumerate(network[: end + 1]) if i == last or not isinstance(m, nn.ReLU)]
        torch.testing.assert_close(mine, list(taps_of(kept))[-1])


def test_a_seed_fixes_the_weights_wherever_the_network_is_cut():
    first = network_layers("alexnet", (40, 40))[:1]
    whole = activations("alexnet", seed=1, init="kaiming")["conv1"]
    assert whole.equal(activations("alexnet", layers=first, seed=1, init="kaiming")["conv1"])
    assert not whole.equal(activations("alexnet", layers=first, seed=2, init="kaiming")["conv1"])
    assert not whole.equal(activations("alexnet", layers=first, seed=1, init="pytorch")["conv1"])


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_receptive_fields_equal_the_extent_of_the_gradient(name):
    narrow = [stage._replace(channels=stage.channels and 1) for stage in ARCHITECTURES[name]]
    pixels = torch.ones(1, 3, 130, 2400, dtype=torch.float64, requires_grad=True)
    values, extents = pixels, []
    for module in convolutional_part(narrow, None).double():
        if isinstance(module, nn.Conv2d):
            nn.init.ones_(module.weight)
            values = module(values)
        elif isinstance(module, nn.MaxPool2d):  # averaging sends gradient to the pool's whole window
            values = nn.functional.avg_pool2d(values, module.kernel_size, module.stride)
        if not isinstance(module, nn.ReLU):
            (gradient,) = torch.autograd.grad(values[0, 0, 0, values.shape[3] // 2], pixels, retain_graph=True)
            extents.append(int(gradient.sum((0, 1, 2)).count_nonzero()))
    assert extents == [layer.receptive_field for layer in network_layers(name, (40, 40))]


@pytest.mark.parametrize(
    ("name", "layer", "field", "side"),
    [
        ("vgg19", "conv3_1", 24, 10),
        ("vgg19", "pool5", 268, 1),
        ("alexnet", "conv2", 51, 4),
        ("alexnet", "pool3", 195, 0),
        ("alexnet_modified", "pool1", 26, 7),
        ("alexnet_modified", "pool3", 140, 1),
        ("vgg19_stride3", "conv2_1", 24, 7),
        ("vgg19_stride2x2", "conv2_1", 27, 5),
    ],
)
def test_layers_agree_with_the_paper(name, layer, field, side):
    (found,) = [each for each in network_layers(name, (40, 40)) if each.name == layer]
    assert (found.receptive_field, found.shape[0]) == (field, side)


def gabor(variant, images=IMAGES, **grid):
    """The finest scale, as (image, row, column, orientation, cell)."""
    (values,) = activations("gabor", variant, gabor_layers(variant, GaborGrid(**grid), (40, 40)), images).values()
    assert values.shape[1] == 13_600
    return values[:, -16 * 16 * 40 :].reshape(-1, 16, 16, 8, 5).numpy()


def test_a_gabor_cell_equals_one_built_from_the_definition():
    y, x = (np.mgrid[:40, :40] + 0.5) / 40 - np.array([5.5, 9.5])[:, None, None] / 16
    envelope = np.exp(-(x**2 + y**2) / (2 * (0.562 / 8) ** 2))
    filters = []
    for phase in np.arange(4) * np.pi / 2:
        wave = (envelope * np.cos(16 * np.pi * (x * np.cos(3 * np.pi / 8) + y * np.sin(3 * np.pi / 8)) - phase))[
            envelope >= 0.01
        ]
        filters.append((wave - wave.mean()) / np.linalg.norm(wave - wave.mean()))
    filters = np.array(filters)
    linear = IMAGES[:, 0].numpy()[:, envelope >= 0.01] @ filters.T
    simple = np.maximum(linear, 0) / (3 * np.abs(filters).sum(1))
    best_complex = np.mean([np.hypot(*(filters[:2] @ (3 * np.sign(f)))) for f in filters[:2]])
    expected = np.c_[simple, np.hypot(*linear[:, :2].T) / best_complex]
    np.testing.assert_allclose(gabor("base")[:, 5, 9, 3], expected, atol=1e-5)


def test_gabor_filters_ignore_a_uniform_image_even_after_saturation():
    torch.testing.assert_close(filter_bank(2, (40, 40)).norm(dim=-1), torch.ones(4, 4, 8, 2).double())
    assert not gabor("saturation", torch.full((1, 1, 40, 40), 2.7), k=0.1).any()


@pytest.mark.parametrize("saturated", ["", "saturated_"])
@pytest.mark.parametrize("pool", ["cross_orientation", "tuned_surround", "untuned_surround"])
def test_normalisation_equals_a_direct_computation(pool, saturated):
    cells = gabor("base").astype(float) ** (0.6 if saturated else 1)
    divisor = np.concatenate([cells[..., :4].mean(-1, keepdims=True).repeat(4, -1), cells[..., 4:]], -1)
    if pool != "tuned_surround":
        divisor = divisor.mean(3, keepdims=True)
    if pool != "cross_orientation":
        steps = np.arange(-8, 9) / 16
        kernel = np.exp(-(steps**2 + steps[:, None] ** 2) / (2 * (1.5 * 0.562 / 8) ** 2))
        divisor = ndimage.convolve(divisor, (kernel / kernel.sum())[None, ..., None, None], mode="constant")
    np.testing.assert_allclose(gabor(saturated + pool, c=0.1, alpha=1.5), cells / (0.1 + divisor), atol=1e-5)


def store(values, path):
    def extractor(rows):
        yield "layer", torch.from_numpy(values[rows.flatten().long()])

    rows = np.arange(len(values), dtype=np.float32).reshape(-1, 1, 1, 1)
    write_activations(extractor, rows, [(Layer(name="layer", shape=values.shape[1:]), path, {})], CPU)


@pytest.mark.parametrize(("offset", "factor"), [(0, 1), (3000, 1), (0, 1e-12), (50, 1e9)])
def test_storage_costs_under_a_thousandth_of_r(offset, factor, tmp_path):
    rng = np.random.default_rng(0)
    values = np.float32((np.maximum(rng.normal(size=(700, 6, 5, 300)), 0) + offset) * factor)
    y = values[:, 2, 2, :8].sum(1, dtype=float) / factor + rng.normal(size=700)
    store(values, tmp_path / "a.zarr")

    opened = xr.open_zarr(tmp_path / "a.zarr")
    assert opened.deviation.dims == ("stimulus", "y", "x", "channel")
    restored = opened.deviation.astype(float) * opened.unit + opened.offset
    np.testing.assert_allclose(restored / factor, values / factor, atol=0.004)
    r = [
        np.corrcoef(LassoReadout(0.1).fit(X[:500], y[:500]).predict(X[500:]), y[500:])[0, 1]
        for X in (
            values.reshape(700, -1),
            np.hstack(list(map(np.copy, Activations(tmp_path / "a.zarr").column_blocks()))),
        )
    ]
    assert r[0] > 0.7
    assert abs(r[0] - r[1]) < 0.001


def test_a_non_finite_activation_is_refused_and_leaves_no_store(tmp_path):
    values = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
    values[555, 2] = np.nan
    with pytest.raises(StriateError, match="NaN"):
        store(values, tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())


def test_zarr_reads_the_chunks_that_striate_writes(tmp_path):
    values = torch.randn(300, 11, 9, 100, generator=torch.Generator().manual_seed(0))
    layer, rows = Layer(name="a", shape=(11, 9, 100)), np.arange(300).reshape(-1, 1, 1, 1)
    write_activations(lambda batch: [("a", values[batch.flatten()])], rows, [(layer, tmp_path / "a", {})], CPU)
    stored = xr.open_zarr(tmp_path / "a", chunks=None)
    np.testing.assert_allclose(stored.deviation.astype(float) * stored.unit + stored.offset, values, atol=0.005)
    blocks = [block.copy() for block in Activations(tmp_path / "a").column_blocks()]
    assert len(blocks) > 1
    np.testing.assert_array_equal(np.hstack(blocks), stored.deviation.values.reshape(300, -1))
