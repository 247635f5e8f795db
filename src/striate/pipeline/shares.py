"""Each job's share of a machine or a cluster: the rules' `resources`, `threads` and `priority`."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from striate.errors import StriateError
from striate.pipeline import machine
from striate.pipeline.internals import Internals
from striate.pipeline.plan import Plan

_CLUSTER_THREADS = 4
Wildcards = Mapping[str, str]


class Shares:
    def __init__(self, plan: Plan, snakemake: Internals, gpu_partition: str | None) -> None:
        self.plan, self._snakemake, self._gpu_partition = plan, snakemake, gpu_partition
        self._memory_mb = int(0.9 * machine.memory_mb())
        self._local_gpus: list[str] = []
        self.work_due = 0.0  # of all the fits

    def limit_to_this_machine(self) -> None:
        """Snakemake would otherwise start a job on every core, whatever memory and GPUs there are."""
        self._snakemake.limit("mem_mb", self._memory_mb)
        self._local_gpus = machine.usable_gpus() if self.plan.uses_gpu else []
        if self._local_gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(self._local_gpus)
            self._snakemake.limit("gpu", len(self._local_gpus))
        elif self.plan.study.device == "cuda":
            raise StriateError('The study says "device: cuda", but PyTorch finds no GPU here that it can use.')

    def resources(self, rule: str) -> dict[str, Callable[[Wildcards, int], int]]:
        """Each request grows by half with every retry."""

        def growing(name: str) -> Callable[[Wildcards, int], int]:
            return lambda wildcards, attempt: round(
                getattr(self.plan.resources(rule, wildcards), name) * 1.5 ** (attempt - 1)
            )

        return {name: growing(name) for name in ("mem_mb", "disk_mb", "runtime")}

    def gpu(self, count: int = 1) -> dict[str, Any]:
        """The resources of a job that can use a GPU. It asks for one only if it will."""
        if self._gpu_partition and self.plan.uses_gpu:
            return {"gpu": count, "slurm_partition": self._gpu_partition}
        return {"gpu": lambda wildcards: count if self._local_gpus or self.plan.study.device == "cuda" else 0}

    def threads(self, rule: str) -> Callable[[Wildcards], int]:
        """One thread each is the most efficient for many jobs; one that others cannot run beside gets more."""

        def count(wildcards: Wildcards) -> int:
            if not self._snakemake.is_local:
                return _CLUSTER_THREADS
            job, cores = self.plan.resources(rule, wildcards), self._snakemake.cores
            of_gpus = 1 / len(self._local_gpus) if self._local_gpus else 0
            share = max(2 * job.work / max(self.work_due, 1e-9), job.mem_mb / self._memory_mb, of_gpus)
            return min(cores, max(1, round(cores * share)))

        return count

    def longest_first(self, wildcards: Wildcards) -> float:
        """A priority below 1, so that no long job is left to run alone at the end."""
        work = self.plan.resources("fit", wildcards).work
        return work / (1 + work)
