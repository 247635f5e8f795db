"""Arrays from the files that labs keep them in."""

import numpy as np

from striate.errors import StriateError, listing, reading
from striate.study.dataset import DataFile


def read_array(file: DataFile) -> np.ndarray:
    with reading(file.path, "a NumPy file"):
        content = np.load(file.path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return content
        with content:
            if file.variable is None and len(content) > 1:
                raise StriateError(f'{file.path} holds {listing(content)}. Choose one with "variable".')
            return content[file.variable or next(iter(content))]
