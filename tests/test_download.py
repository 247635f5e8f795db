"""Downloads, from a server on this machine."""

import hashlib
import socket
from pathlib import Path

import pytest
from huggingface_hub import constants

from striate import StriateError, download
from striate.download import fetch
from striate.features.source import Download

BODY = bytes(range(256)) * 40
TARGET = Path("downloads/weights.bin")


@pytest.fixture(autouse=True)
def _quick(workdir, server, monkeypatch):
    server.body = BODY
    monkeypatch.setattr(download.time, "sleep", lambda _: None)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 256)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")


def wanted(*urls, **settings):
    return Download(file=TARGET.name, urls=urls, sha256=hashlib.sha256(BODY).hexdigest(), **settings)


def test_a_download_is_retried_and_resumes_where_it_was_cut(server):
    server.faults = [503, "cut"]
    fetch(wanted(server.url), TARGET)
    assert TARGET.read_bytes() == BODY
    assert [headers["Range"] for headers in server.headers] == [None, None, "bytes=5120-"]
    assert list(TARGET.parent.iterdir()) == [TARGET]


def test_the_next_run_resumes_too(server):
    server.faults = ["cut", 404]
    with pytest.raises(StriateError, match="Run again to resume"):
        fetch(wanted(server.url), TARGET)
    assert not TARGET.exists()
    fetch(wanted(server.url), TARGET)
    assert server.headers[-1]["Range"] == "bytes=5120-"
    assert TARGET.read_bytes() == BODY


@pytest.mark.parametrize(("fault", "message"), [("cut, no length", "cut off"), (404, "404"), (401, "HF_TOKEN")])
def test_a_failed_download_keeps_nothing(fault, message, server):
    server.faults = [fault] * 3
    with pytest.raises(StriateError, match=message):
        fetch(wanted(server.url), TARGET)
    assert not list(TARGET.parent.iterdir())


def test_kept_bytes_of_another_file_are_thrown_away(server):
    server.body, server.faults = BODY[::-1], ["cut", 404]
    with pytest.raises(StriateError):
        fetch(wanted(server.url), TARGET)
    server.body = BODY
    fetch(wanted(server.url), TARGET)
    assert TARGET.read_bytes() == BODY


def test_the_second_address_is_tried_and_gets_no_token(server):
    server.faults = [404]
    fetch(wanted(f"{server.url}/old", f"{server.url}/new"), TARGET)
    assert server.requests == ["/old", "/new"]
    assert [headers["Authorization"] for headers in server.headers] == [None, None]


def test_the_hub_gets_the_token(server, monkeypatch):
    monkeypatch.setattr(download, "hf_hub_url", lambda repository, file: f"{server.url}/{repository}/{file}")
    fetch(wanted(repository="lab/gated"), TARGET)
    assert server.headers[0]["Authorization"] == "Bearer hf_made_up"


def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(StriateError, match="stopped answering"):
        fetch(wanted(f"http://127.0.0.1:{silent.getsockname()[1]}"), TARGET)
