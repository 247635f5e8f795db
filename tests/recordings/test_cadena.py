"""The published archive's format, and downloading it, on a generated file with all of its oddities."""

import io
import os
import pickle
import socket
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import snakemake, table, write_study

from striate import StriateError
from striate.recordings.cadena import load_cadena, published_split


def contents(n=100):
    rng = np.random.default_rng(0)
    images = rng.uniform(0, 255, (n, 7, 7)).repeat(20, 1).repeat(20, 2).astype(np.float32)
    responses = rng.poisson(images[:, 70, [50, 70, 90]] / 20, (4, n, 3)).astype(float)
    responses[2:, :, 2] = np.nan
    responses[:, 10:24, 2] = np.nan
    responses[1, 5, 0] = np.nan
    types = np.empty((n, 1), object)
    for row in range(n):
        types[row, 0] = np.array([["original", "conv1", "conv2", "conv3", "conv4"][row % 5]])
    return {
        "images": images,
        "responses": responses,
        "repetitions": np.array([4, 4, 2]),
        "image_ids": np.arange(1, n + 1)[:, None],
        "image_numbers": np.arange(n)[:, None] // 5 + 1,
        "image_types": types,
        "subject_id": np.array([1, 1, 2]),
        "session_id": np.array([7, 7, 9]),
        "unit_id": np.array([1, 2, 1]),
    }


def pickled(data, protocol=3):
    """As NumPy 1 wrote it."""
    return pickle.dumps(data, protocol).replace(b"numpy._core.", b"numpy.core.")


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.md", "data")
        archive.writestr("Cadena/data_binned_responses/cadena_ploscb_data.pkl", content)
    return buffer.getvalue()


@pytest.mark.parametrize(("name", "protocol"), [("c.zip", 3), ("c.pkl", 2)])
def test_the_archive_and_the_pickle_are_read(name, protocol, tmp_path):
    data = contents()
    real_trials = data["responses"].copy()
    data["responses"][2:, :, 2] = real_trials[:2, :, 2]  # as the published loader leaves them
    content = pickled(data, protocol)
    (tmp_path / name).write_bytes(zipped(content) if name.endswith("zip") else content)
    recording = load_cadena(tmp_path / name)
    np.testing.assert_array_equal(recording.trials, real_trials)
    assert recording.by_stimulus["image_type"][:2].tolist() == ["original", "conv1"]
    assert recording.by_neuron["session"].tolist() == [7, 7, 9]
    assert not recording.notes["is_cadena"]


def test_the_published_split():
    split = published_split(7250)
    assert (split[5800:] == "test").all()
    assert set(np.flatnonzero(split == "train")) == set(np.random.RandomState(1000).permutation(5800)[:4640])
    assert (split == "validation").sum() == 1160


def test_a_pickle_that_would_run_code_runs_none(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "c.pkl").write_bytes(pickle.dumps({"images": Payload()}))
    with pytest.raises(StriateError, match=r"it would run .*mkdir"):
        load_cadena(tmp_path / "c.pkl")
    assert not (tmp_path / "ran").exists()


def test_another_pickle_is_refused(tmp_path):
    (tmp_path / "c.pkl").write_bytes(pickled({"images": np.zeros(3)}))
    with pytest.raises(StriateError, match='lacks "responses"'):
        load_cadena(tmp_path / "c.pkl")


def test_an_unreachable_server_stops_the_run_with_advice(workdir):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        write_study(dataset={"name": "cadena2019", "url": f"http://127.0.0.1:{closed.getsockname()[1]}/c.zip"})
        output = snakemake(succeeds=False)
    assert output.count("Could not fetch http://127.0.0.1") == 1
    assert str(workdir / "resources/downloads/cadena2019.zip") in output
    assert "make demo" in output


def test_the_workflow_downloads_and_fits_the_recording(workdir, server):
    server.body = zipped(pickled(contents()))
    write_study(dataset={"name": "cadena2019", "url": server.url, "crop": 80})
    assert "CC BY-NC-ND" in snakemake("statistics")
    assert Path("resources/downloads/cadena2019.zip").read_bytes() == server.body
    assert table("split").split.tolist() == published_split(100).tolist()
    assert table("scores").r.min() > 0.7
    assert set(table("claims").verdict) == {"not comparable", "not run"}
    assert "Nothing to be done" in snakemake("statistics")
    assert len(server.requests) == 1
