"""Summaries and paired tests. NaN is an undefined value: it is counted, and never taken as 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isnan, nan, sqrt

import numpy as np

from autogtv.geometry import Array

BOOTSTRAP_SAMPLES = 2000


@dataclass(frozen=True)
class Spread:
    """``ci_low`` to ``ci_high`` is a 95% percentile bootstrap interval of the mean."""

    n: int
    undefined: int
    mean: float = nan
    sd: float = nan
    median: float = nan
    ci_low: float = nan
    ci_high: float = nan


@dataclass(frozen=True)
class Paired:
    """The first less the second, over the ``n`` pairs in which both are defined. Two-sided."""

    n: int
    undefined: int
    mean_difference: float = nan
    t_test_p: float = nan
    wilcoxon_p: float = nan


def spread(values: Sequence[float]) -> Spread:
    defined = _defined(np.array(values, float))
    n, undefined = len(defined), len(values) - len(defined)
    if n == 0:
        return Spread(n, undefined)
    mean, median = float(defined.mean()), float(np.median(defined))
    if n == 1:
        return Spread(n, undefined, mean, median=median)
    means = defined[_resamples(n)].mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return Spread(n, undefined, mean, float(defined.std(ddof=1)), median, low, high)


def paired(first: Sequence[float], second: Sequence[float]) -> Paired:
    from scipy.stats import wilcoxon  # Slow to import, and only a comparison needs it.

    differences = _defined(np.subtract(first, second, dtype=float))
    n, undefined = len(differences), len(first) - len(differences)
    if n == 0:
        return Paired(n, undefined)
    ranks_p = float(wilcoxon(differences).pvalue) if n > 1 and differences.any() else nan
    return Paired(n, undefined, float(differences.mean()), paired_t_test(differences), ranks_p)


def paired_t_test(differences: Array, *, one_sided: bool = False) -> float:
    """The p-value. One-sided, it tests whether the differences are above zero."""
    from scipy.special import stdtr  # As in ``paired``.

    n = len(differences)
    if n < 2 or not differences.any():
        return nan
    with np.errstate(divide="ignore"):
        t = differences.mean() / (differences.std(ddof=1) / sqrt(n))
    return float(stdtr(n - 1, -t) if one_sided else 2 * stdtr(n - 1, -abs(t)))


def defined_mean(values: Sequence[float]) -> float:
    defined = _defined(np.array(values, float))
    return float(defined.mean()) if defined.size else nan


def number_text(value: float) -> str:
    if isnan(value):
        return "undefined"
    return f"{value:.{3 if abs(value) < 1 else 2 if abs(value) < 10 else 1}f}"


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {number_text(p)}"


@lru_cache(maxsize=1)
def _resamples(n: int) -> Array:
    return np.random.default_rng(0).integers(n, size=(BOOTSTRAP_SAMPLES, n))


def _defined(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])
