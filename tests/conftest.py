import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import FileServer

from striate import fingerprints


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory, whose path has a space in it."""
    folder = tmp_path / "my lab"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def real_data():
    if "STRIATE_TEST_DATA" not in os.environ:
        pytest.skip("STRIATE_TEST_DATA does not name the real recordings")
    return Path(os.environ["STRIATE_TEST_DATA"])


@pytest.fixture
def server():
    with FileServer() as running:
        yield running


@pytest.fixture
def lab(workdir):
    """A small recording on disk: three neurons that each follow one patch of the image."""
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (150, 6, 7)).repeat(4, 1).repeat(4, 2).astype(np.uint8)
    rates = 0.2 + 8 * (images[:, [5, 13, 18], [5, 14, 22]] / 255) ** 2
    counts = rng.poisson(rates, (2, *rates.shape)).astype(float)
    counts[1, 3, 0] = np.nan
    np.save("images.npy", images)
    np.save("counts.npy", counts)
    return images, counts


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Edits a copy of the package, from which planning then takes its digests of code."""
    copy = shutil.copytree(fingerprints.PACKAGE, tmp_path / "edited", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprints, "PACKAGE", copy)

    def replace(file, old, new):
        text = (copy / file).read_text()
        assert old in text
        (copy / file).write_text(text.replace(old, new, 1))
        fingerprints.forget()

    yield replace
    fingerprints.forget()
