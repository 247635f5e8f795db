"""Downloading a recording or published weights."""

import zipfile
from pathlib import Path

from safetensors import safe_open

from striate.errors import StriateError, reading
from striate.features.source import Download
from striate.pipeline.jobs import Context
from striate.pipeline.runs import DOWNLOADS
from striate.progress import log
from striate.recordings.cadena import LICENCE, verify_archive
from striate.recordings.download import download
from striate.storage import file_digest


def fetch(job: Context) -> None:
    wanted = Download(**job.settings["download"])
    target = DOWNLOADS / wanted.file
    is_recording = target.suffix == ".zip"
    if is_recording:
        log.info(LICENCE)

    def verify(path: Path) -> None:
        if wanted.sha256 and not file_digest(path).startswith(wanted.sha256):
            raise StriateError(f"{path} has the wrong checksum.")
        if is_recording:
            verify_archive(path)
        elif not wanted.sha256:
            with reading(path, "weights"):
                safe_open(path, "numpy") if target.suffix == ".safetensors" else zipfile.ZipFile(path).close()

    download(_address(wanted), target, verify)
    log.info("SHA-256 %s", file_digest(target))


def _address(wanted: Download) -> str:
    if wanted.repository is None:
        return str(wanted.url)
    from huggingface_hub import hf_hub_url

    return hf_hub_url(wanted.repository, "model.safetensors")
