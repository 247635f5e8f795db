"""A fit on disk, of images or of a movie, and whether it is still the one that would be made."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from striate.fingerprints import fingerprint
from striate.progress import log
from striate.provenance import versions
from striate.storage import CONTENTS, canonical_json, digest, file_digest, is_whole, store_attributes, write_store

if TYPE_CHECKING:
    import xarray as xr

_IDENTITY = ("images_sha256", "responses_sha256", "split_sha256")


def identity(attributes: Mapping[str, Any]) -> dict[str, str]:
    """Of a recording and its split, or of those that a fit was made from."""
    return {name: attributes[name] for name in _IDENTITY if name in attributes}


def fitting_code(*modules: str) -> str:
    """A new line in the registry changes no fit: the caller names the modules of the lines that it uses."""
    return fingerprint(*modules, without=("striate.registry",))


@dataclass(frozen=True)
class StoredFit:
    path: Path
    code: str
    recording: Mapping[str, Any]  # its attributes
    made_from: Mapping[str, Any]  # by content, so that a touched or moved file refits nothing

    @property
    def key(self) -> str:
        return digest(self.code, identity(self.recording), self.made_from)

    def is_due(self, forced: Collection[Path] = ()) -> bool:
        if store_attributes(self.path).get("key") != self.key or self.path in forced:
            return True
        if is_whole(self.path, thorough=True):
            return False
        log.info("%s is damaged, and is fitted again.", self.path)
        return True

    def write(self, fit: "xr.Dataset", **about: Any) -> None:
        about |= {"key": self.key, "code": self.code, "versions": versions(), **identity(self.recording)}
        about.setdefault("simulated", self.recording.get("simulated", False))
        write_store(fit.assign_attrs(about | dict(self.made_from)), self.path)


def flag_text(fits: Iterable[Path]) -> str:
    """What a fit job's flag file holds. Snakemake passes over an input that is newer but holds the same."""
    return canonical_json([file_digest(fit / CONTENTS) for fit in fits])
