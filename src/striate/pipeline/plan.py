"""What the rules need to know of any study before it runs: its models, fits, tables and figures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from striate.errors import StriateError
from striate.features.source import Download
from striate.fingerprints import fingerprint, read_code
from striate.fitting.stored import flag_text
from striate.pipeline.resources import Resources
from striate.storage import digest
from striate.study.load import WORKFLOW_ROOT
from striate.study.movie import MovieStudy
from striate.study.schema import Study

SCRIPTS = WORKFLOW_ROOT / "workflow" / "scripts"


def code_of(script: str, *modules: str) -> str:
    """A digest of a rule's script, of these modules from the registry, and of all that they import."""
    own, imports = read_code((SCRIPTS / f"{script}.py").read_text(encoding="utf-8"))
    return digest(own, fingerprint(*imports, *modules))[:16]


def job_name(wildcards: Mapping[str, str]) -> str:
    return "-".join(filter(None, map(wildcards.get, ("model", "run", "part", "fold", "stimuli"))))


@dataclass(frozen=True)
class Block:
    """The fits of one job. Snakemake deletes a job's outputs before it runs, so only the flag is declared."""

    model: str
    flag: Path
    fits: dict[Path, str]  # each with the digest of the code that makes it
    possible_fits: dict[Path, str]  # those, and the ones that a further analysis may have left

    def is_as_flagged(self) -> bool:
        try:
            return self.flag.read_text(encoding="utf-8") == flag_text(self.fits)
        except (OSError, ValueError):
            return False


class Plan(ABC):
    models: list[str]
    figures: Mapping[str, object]
    tables: list[str]  # that the rule `statistics` writes
    usual_resources: Resources
    uses_gpu = False

    def __init__(self, study: Study | MovieStudy) -> None:
        self.study = study
        self.results = Path("results") / study.study
        self.blocks: dict[str, Block] = {}  # by `job_name`
        self.special_resources: dict[tuple[str, str], Resources] = {}  # by rule and `job_name`
        self.downloads: dict[str, Download] = {}  # by file
        self.architectures: dict[str, list[str]] = {}
        self.named: dict[str, Path] = {}

    @abstractmethod
    def summary(self) -> str: ...

    def refuse_too_much_to_keep(self) -> None:  # noqa: B027
        """For a study that keeps more than its jobs' own outputs."""

    @property
    def possible_fits(self) -> dict[Path, str]:
        return {fit: code for block in self.blocks.values() for fit, code in block.possible_fits.items()}

    def resources(self, rule: str, wildcards: Mapping[str, str]) -> Resources:
        return self.special_resources.get((rule, job_name(wildcards)), self.usual_resources)

    def _name_targets(self) -> None:
        """Models, figures and architecture tables are targets by name, beside the rules."""
        files = [(model, f"tables/models/{model}.csv") for model in self.models]
        files += [(figure, f"figures/{figure}.png") for figure in self.figures]
        files += [(table, f"tables/{table}.csv") for table in self.architectures]
        taken = {"all", "fetch", "oracle", *(script.stem for script in SCRIPTS.rglob("*.py"))}
        for name, file in files:
            is_table = name in self.architectures and name in ("neurons", "split", *self.tables)
            if name in taken or name in self.named or is_table:
                raise StriateError(f'"{name}" is already the name of a target. Choose another label or name.')
            self.named[name] = self.results / file
