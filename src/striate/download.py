"""Fetching a recording or published weights, so that what is kept is whole."""

import errno
import logging
import time
import zipfile
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import get_token, hf_hub_url
from huggingface_hub.file_download import http_get
from safetensors import safe_open

from striate.errors import StriateError, reading
from striate.features.source import Download
from striate.memo import MEMO
from striate.progress import log, progress
from striate.recordings.cadena import LICENCE, verify_archive
from striate.storage import digest, file_digest

ATTEMPTS = 3


def fetch(wanted: Download, target: Path) -> None:
    """Try each address in turn. The bytes of a download that stops are kept, and the next one resumes from them."""
    if target.suffix == ".zip":
        log.warning(LICENCE)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    addresses = [hf_hub_url(wanted.repository, "model.safetensors")] if wanted.repository else wanted.urls
    target.parent.mkdir(parents=True, exist_ok=True)
    failures, token = {}, wanted.repository and get_token()
    with FileLock(MEMO / f"{target.name}.lock"):  # two studies may want it at once
        for url in addresses:
            for attempt in range(1, ATTEMPTS + 1):
                partial = target.with_name(f".partial.{digest(url)[:8]}.{target.name}")
                try:
                    _fetch_rest(url, partial, {"Authorization": f"Bearer {token}"} if token else {})
                    _verify(partial, wanted)
                    partial.replace(target)
                    return log.info("SHA-256 %s", file_digest(target))
                except Exception as error:
                    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    failures[url], worth_retrying = _what_went_wrong(error, partial)
                log.info("%s: %s.", url, failures[url])
                if not worth_retrying:
                    break
                time.sleep(attempt)
    raise StriateError(
        "".join(f"Could not fetch {url}: {reason}.\n" for url, reason in failures.items())
        + f"Run again to resume, or download it by hand and save it as {target.absolute()}.\n"
        + "To try striate without any download, run `make demo`."
    )


def _fetch_rest(url: str, partial: Path, headers: dict[str, str]) -> None:
    def counter(total: int | None, initial: int, **_: Any) -> Any:
        return progress(url.rpartition("/")[2], total=total, initial=initial, unit_scale=True)

    with partial.open("ab") as file:
        http_get(url, file, resume_size=file.tell(), headers=headers, tqdm_class=counter)  # type: ignore[arg-type]


def _verify(path: Path, wanted: Download) -> None:
    if wanted.sha256:
        if not file_digest(path).startswith(wanted.sha256):
            raise StriateError(f"{path} has the wrong checksum.")
    elif path.suffix == ".zip":
        verify_archive(path)
    else:
        with reading(path, "weights"):
            safe_open(path, "numpy") if path.suffix == ".safetensors" else zipfile.ZipFile(path).close()


def _what_went_wrong(error: Exception, partial: Path) -> tuple[str, bool]:
    """In words, and whether to try again: http_get has already retried a broken connection."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    cannot_resume = isinstance(error, StriateError) or status == 416
    if cannot_resume or not partial.stat().st_size:
        partial.unlink()
    if cannot_resume:
        return "what arrived is cut off or is not that file", True
    if status:
        advice = " (for a gated or private model, set HF_TOKEN)" if status in (401, 403) else ""
        return f"the server answered {status}{advice}", status >= 500
    return f"the server cannot be reached, stopped answering, or cut off the download ({error})", False
