"""The paper's significance tests."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05


def fisher_z(r: pd.Series) -> pd.Series:
    return np.arctanh(r.clip(-1 + 1e-12, 1 - 1e-12))


class Paired(NamedTuple):
    difference: float  # in mean r, first minus second
    t: float
    df: int
    p: float

    @property
    def significant(self) -> bool:
        return bool(self.p < ALPHA)


def paired_t(first: pd.Series, second: pd.Series) -> Paired:
    """A two-tailed t-test on Fisher z, paired by neuron id."""
    first, second = first.dropna().align(second.dropna(), join="inner")
    change = fisher_z(first) - fisher_z(second)
    t = change.mean() / change.sem() if len(change) > 1 and change.sem() > 0 else np.nan
    df = max(len(change) - 1, 0)
    return Paired(float((first - second).mean()), float(t), df, float(2 * stats.t.sf(abs(t), df)))


def neuron_tests(first: pd.Series, second: pd.Series, n_images: pd.Series) -> pd.DataFrame:
    """Fisher's two-tailed test between each neuron's two correlations, uncorrected.

    As in the paper it takes them for independent, which is conservative: they share their responses.
    """
    z = (fisher_z(first) - fisher_z(second)) / np.sqrt(2 / (n_images[first.index] - 3))
    p = 2 * stats.norm.sf(z.abs())
    return pd.DataFrame({"z": z, "p": p, "better": (p < ALPHA) & (z > 0), "worse": (p < ALPHA) & (z < 0)})
