"""Statistical checks of a `generator(n)`, which gives `n` draws as a NumPy array."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.critical import import_late

__all__ = [
    "chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator",
]  # fmt: skip

Generator = Callable[[int], Any]


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Cut a distribution into intervals of equal probability, for `chi_square_check`.

    Args:
        ppf: Its quantile function, which is the inverse of its distribution function.
        nbuckets: The number of intervals.

    Returns:
        A list of intervals `(low, high)`, and a list of their probabilities.
    """
    edges = [ppf(number / nbuckets) for number in range(nbuckets + 1)]
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the mean of some draws is within three standard errors of `mu`.

    Args:
        generator: Called as `generator(n)`, to give `n` draws as a NumPy array.
        mu: The mean that they should have.
        sigma: The standard deviation that the draws should have.
        nsamples: The number of draws in a test.
    """
    return bool(abs(np.mean(generator(nsamples), dtype=float) - mu) < 3 * sigma / nsamples**0.5)


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance of some normal draws is within three standard errors of `sigma**2`.

    Args:
        generator: Called as `generator(n)`, to give `n` draws as a NumPy array.
        sigma: The standard deviation that the draws should have.
        nsamples: The number of draws in a test.
    """
    error = np.var(generator(nsamples), dtype=float, ddof=1) - sigma**2
    return bool(abs(error) < 3 * sigma**2 * (2 / (nsamples - 1)) ** 0.5)


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, Buffer, Buffer]:
    """Test draws against a distribution, by Pearson's chi-squared test.

    Args:
        generator: Called as `generator(n)`, to give `n` draws as a NumPy array.
        buckets: The values to count, or intervals `(low, high)` that leave out `high`.
        probs: The probability that each bucket should have.
        nsamples: The number of draws in a test.

    Returns:
        The p-value, the observed count of each bucket, and the expected counts.
    """
    draws = np.asarray(generator(nsamples), float)
    inside = (
        (x[0] <= draws) & (draws < x[1]) if isinstance(x, (list, tuple)) else draws == x
        for x in buckets
    )
    observed, expected = np.array([each.sum() for each in inside]), nsamples * np.asarray(probs)
    statistic = ((observed - expected) ** 2 / expected).sum()
    return import_late("scipy.stats").chi2.sf(statistic, len(buckets) - 1), observed, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Assert that enough of several chi-squared tests pass, and return their p-values.

    Args:
        generator: Called as `generator(n)`, to give `n` draws as a NumPy array.
        buckets: The values to count, or intervals `(low, high)` that leave out `high`.
        probs: The probability that each bucket should have.
        nsamples: The number of draws in a test.
        nrepeat: The number of tests.
        success_rate: The fraction of them that must pass.
        alpha: The p-value above which a test passes.
    """
    values = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(value > alpha for value in values) < nrepeat * success_rate:
        raise AssertionError(f"the draws do not fit the distribution: the p-values are {values}")
    return values
