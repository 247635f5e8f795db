"""Fetching a file, so that what is kept is whole."""

import time
from collections.abc import Callable
from pathlib import Path

import requests

from striate.errors import StriateError
from striate.progress import log, progress
from striate.storage import replacing

ATTEMPTS = 3
TIMEOUT = (5, 20)  # seconds to connect, and to wait for more bytes
_GIVE_UP_AFTER = 15  # seconds without a single byte, after which a failure is not retried


def download(url: str, target: Path, verify: Callable[[Path], object]) -> None:
    """Stream `url` to `target`. `verify` raises if the bytes that arrived are not a whole file."""
    started, received = time.monotonic(), 0
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with replacing(target) as partial, requests.get(url, stream=True, timeout=TIMEOUT) as response:
                response.raise_for_status()
                total = int(response.headers.get("content-length", 0)) or None
                with partial.open("wb") as file, progress(target.name, total=total, unit_scale=True) as bar:
                    for chunk in response.iter_content(2**20):
                        received += file.write(chunk)
                        bar.update(len(chunk))
                verify(partial)
            return
        except (requests.RequestException, StriateError) as error:
            reason = _reason(error)
            refused = isinstance(error, requests.HTTPError) and error.response.status_code < 500
            if refused or attempt == ATTEMPTS or (not received and time.monotonic() - started > _GIVE_UP_AFTER):
                raise StriateError(
                    f"Could not fetch {url}: {reason}.\n"
                    f"Download it by hand, save it as {target.absolute()}, and run again.\n"
                    "To try striate without any download, run `make demo`."
                ) from None
            log.info("Fetching %s again: %s.", target.name, reason)
            time.sleep(attempt)


def _reason(error: Exception) -> str:
    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut off"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached, or stopped answering"
    if isinstance(error, StriateError):
        return "what arrived is cut off or is not that file"
    return str(error)
