"""The software that made a result."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = (
    "striate torch torchvision timm transformers numpy scipy numba pandas xarray zarr pillow "
    "scikit-learn scikit-image snakemake"
)


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES.split()}
