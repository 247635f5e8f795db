"""Where and on how many threads the numerical work runs."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from striate.errors import StriateError


@cache
def gpu_problem(number: int = 0) -> str:
    """Why a GPU cannot be used, or nothing if it can. torch also counts those that it has no kernels for."""
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "PyTorch finds none"
        try:
            ones = torch.ones(1, 1, 2, 2, device=torch.device("cuda", number))
            (torch.nn.functional.conv2d(ones, ones) @ ones[..., :1, :1]).item()
        except RuntimeError as error:
            return "PyTorch cannot run on this one: " + str(error).strip().partition("\n")[0]
    return ""


def working_gpus() -> list[int]:
    return [number for number in range(torch.cuda.device_count()) if not gpu_problem(number)]


def torch_device(name: str) -> torch.device:
    """The device called `auto`, `cpu` or `cuda`. Asking for a GPU that does not work fails; it never falls back."""
    if name == "auto":
        name = "cpu" if gpu_problem() else "cuda"
    if name == "cuda" and gpu_problem():
        raise StriateError(f"This job needs a GPU, but {gpu_problem()}. Set `device: cpu` to run without.")
    return torch.device(name)


def product(many: torch.Tensor, few: torch.Tensor) -> torch.Tensor:
    """`many @ few.T`.

    On a CPU it is a 1 x 1 convolution by oneDNN, which uses the widest vector instructions on any make of
    processor, and rounds alike on any number of threads. torch's matrix product is three times slower on AMD.
    """
    if many.is_cuda or not torch.backends.mkldnn.is_available():
        return many @ few.T
    # Called by name, because conv2d passes oneDNN over when it has one thread.
    images, kernels = many.contiguous()[None, :, None].permute(0, 3, 1, 2), few.contiguous()[:, :, None, None]
    return torch.mkldnn_convolution(images, kernels, None, (0, 0), (1, 1), (1, 1), 1)[0, :, :, 0].T


def weight_names(network: torch.nn.Module) -> list[str]:
    """What must be stored of a trained network: its state, without the counts of batches."""
    return [name for name, value in network.state_dict().items() if value.is_floating_point()]


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep CUDA convolutions in float32: by default they round their inputs to 10 bits."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.no_grad():
        yield


@contextmanager
def seeded_training(seed: int) -> Iterator[None]:
    """Repeatable and in float32, on any device. Random numbers must be drawn on the CPU."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def worker_pool() -> Iterator[ThreadPoolExecutor]:
    """As many threads as torch may use, with one BLAS thread each."""
    workers = torch.get_num_threads()
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(workers) as pool:
        yield pool


@contextmanager
def single_threaded_pool() -> Iterator[ThreadPoolExecutor]:
    """As `worker_pool`, for work that calls torch too. Eigendecompositions gain little from a second thread each."""
    threads = torch.get_num_threads()
    with worker_pool() as pool:
        torch.set_num_threads(1)
        try:
            yield pool
        finally:
            torch.set_num_threads(threads)
