"""What the machine has to offer."""

import mmap

import numpy as np
import pytest
import torch
from helpers import load

from striate import LassoReadout, StriateError, compute
from striate.pipeline.machine import memory_mb


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": "2000000000", "slurm/job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "2000000000\n"}),
        ("4:cpu,memory:/docker/abc", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_the_tightest_cgroup_limits_memory(line, files, tmp_path):
    assert memory_mb(tmp_path) > 2000
    for name, text in ({"proc/self/cgroup": line} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_mb(tmp_path) == 2000


def test_auto_uses_the_cpu_when_the_gpu_cannot_run_a_kernel(monkeypatch):
    ones = torch.ones

    def without_kernels(*shape, device=None, **options):
        if device is not None and torch.device(device).type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available")
        return ones(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", without_kernels)
    monkeypatch.setattr(compute, "gpu_problem", compute.gpu_problem.__wrapped__)
    features = np.random.default_rng(0).normal(size=(50, 4))
    assert LassoReadout(0.01).fit(features, features[:, 0]).score(features, features[:, 0]) > 0.99
    assert compute.working_gpus() == []
    with pytest.raises(StriateError, match="no kernel image"):
        compute.torch_device("cuda")


def test_arrays_are_read_where_memory_cannot_be_advised(lab, monkeypatch):
    monkeypatch.delattr(mmap, "MADV_DONTNEED", raising=False)
    np.testing.assert_array_equal(load().images[0:150], lab[0])
