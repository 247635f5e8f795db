"""A study as jobs: each one's settings, files, receipt and needs. The rules only look these up."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from striate.errors import StriateError
from striate.features.source import Download
from striate.pipeline import needs
from striate.pipeline.freshness import fingerprint
from striate.pipeline.needs import Needs
from striate.pipeline.steps import Step
from striate.storage import canonical_json, digest
from striate.study.movie import MovieStudy
from striate.study.schema import Study


@dataclass(frozen=True)
class Job:
    rule: str
    name: str
    receipt: Path  # `name.key`: a change to its settings, code or upstream jobs makes a new key
    settings: str  # sorted JSON
    after: list[Path]  # the receipts of the jobs it follows
    files: list[Path]  # from outside the workflow's own results, and watched for changes
    needs: Needs


class Plan(ABC):
    """What image and movie studies share: a recording, scores for each model, figures and a report."""

    steps: Mapping[str, Step]
    tables: tuple[str, ...]  # those of `statistics` that are always written
    recording: Job
    neurons: Job
    scores: dict[str, Job]
    statistics: Job
    figures: dict[str, Job]
    report: Job
    _table_needs: Needs

    def __init__(self, study: Study | MovieStudy, local: bool) -> None:
        self.study, self.local = study, local  # local: jobs run on this machine
        self.results = Path("results") / study.study
        self.jobs: dict[Path, Job] = {}  # by receipt, each after those it follows
        self.downloads: dict[Path, Download] = {}
        self.architectures: dict[str, Job] = {}

    @abstractmethod
    def summary(self) -> str: ...

    def pending(self) -> list[Job]:
        return [job for job in self.jobs.values() if not job.receipt.exists()]

    def refuse_if_too_large(self) -> None:
        for job in sorted(self.pending(), key=lambda job: -job.needs.mem_mb):
            needs.refuse_beyond_limits(self.study, f"The job {job.name}", job.needs, self.local)

    def _refuse_clashing_names(self) -> None:
        """Models, figures and tables are targets by name, beside the rules."""
        taken = ["all", "fetch", "download", "extract", "oracle", *self.steps]
        for name in (*self.scores, *self.figures, *self.architectures):
            if name in taken:
                raise StriateError(f'"{name}" is already the name of a target. Choose another label or name.')
            taken.append(name)

    def _job(
        self,
        rule: str,
        name: str,
        settings: Mapping[str, Any],
        after: Iterable[Job] = (),
        files: Iterable[Path] = (),
        job_needs: Needs | None = None,
    ) -> Job:
        receipts, files = [job.receipt for job in after], list(files)
        text = canonical_json({"results": self.results, "name": name, "files": files, **settings})
        key = digest(text, fingerprint(*self.steps[rule].code), receipts)[:12]
        receipt = self.results / "receipts" / rule / f"{name}.{key}"
        job = Job(rule, name, receipt, text, receipts, files, job_needs or self._table_needs)
        return self.jobs.setdefault(receipt, job)


def plan_study(study: Study | MovieStudy, local: bool = True) -> Plan:
    from striate.pipeline.image_plan import ImagePlan
    from striate.pipeline.movie_plan import MoviePlan

    return MoviePlan(study, local) if isinstance(study, MovieStudy) else ImagePlan(study, local)
