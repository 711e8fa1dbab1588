"""`mx.np.random`. It draws from the generators that `mx.random.seed` seeds.

A parameter is a number or an array. The result has the shape `size`, to which the parameters must
broadcast, or else theirs. Gradients reach the parameters that shift, scale or bend a draw.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.context import Context
from ndgrad.core.dtypes import FLOAT64, INT64
from ndgrad.numpy import linalg, maths
from ndgrad.numpy.creation import arange, asarray
from ndgrad.numpy.draws import NORMAL, RANDINT, SUM_TOLERANCE, UNIFORM, Draws, count_outcomes
from ndgrad.numpy.draws import Size as Size
from ndgrad.numpy.indexing import take
from ndgrad.numpy.operands import (
    ArrayLike,
    DTypeLike,
    as_array,
    device_of,
    into,
    named,
    promoted,
    sizes_of,
)
from ndgrad.numpy.statistics import argsort
from ndgrad.operator.arguments import SCALAR_TYPES, as_int, one_of
from ndgrad.random import seed

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "beta", "chisquare", "choice", "exponential", "gamma", "gumbel", "logistic", "lognormal",
    "multinomial", "multivariate_normal", "normal", "pareto", "permutation", "power", "rand",
    "randint", "randn", "rayleigh", "seed", "shuffle", "uniform", "weibull",
]  # fmt: skip


def _are_numbers(first: object, second: object, out: ndarray | None) -> bool:
    return out is None and isinstance(first, SCALAR_TYPES) and isinstance(second, SCALAR_TYPES)


@named
def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draws spread evenly from `low` up to `high`."""
    if _are_numbers(low, high, out):
        return UNIFORM.create(ctx, (size, dtype, low, high))
    draws = Draws(size, dtype, ctx, out, low, high)
    low, high = draws.parameters
    return draws.result(low + (high - low) * draws.uniform())


def _scaled(draws: Draws, standard: ndarray) -> ndarray:
    """Standard draws times the last parameter, plus the one before if there are two."""
    *loc, scale = draws.parameters
    draws.require(scale >= 0, "a scale of at least 0")
    return sum(loc, scale * standard)


@named
def normal(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Normal draws with the mean `loc` and the standard deviation `scale`.

    >>> mx.np.random.normal(mx.np.zeros(3), 1, size=(2, 3)).shape
    (2, 3)
    """
    if _are_numbers(loc, scale, out):
        return NORMAL.create(ctx, (size, dtype, loc, scale))
    draws = Draws(size, dtype, ctx, out, loc, scale)
    return draws.result(_scaled(draws, draws.normal()))


def rand(*size: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """Draws of this shape, spread evenly from 0 up to 1."""
    return uniform(0, 1, size, dtype, ctx)


def randn(*size: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """Standard normal draws of this shape."""
    return normal(0, 1, size, dtype, ctx)


@named
def lognormal(
    mean: ArrayLike = 0.0,
    sigma: ArrayLike = 1.0,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draws whose logarithms are normal."""
    draws = Draws(size, dtype, ctx, out, mean, sigma)
    return draws.result(maths.exp(_scaled(draws, draws.normal())))


@named
def logistic(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Size = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Logistic draws: `loc + scale * log(u / (1 - u))` for uniform `u`."""
    draws = Draws(size, None, ctx, out, loc, scale)
    share = draws.uniform()
    return draws.result(_scaled(draws, maths.log(share / (1 - share))))


@named
def gumbel(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Size = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Gumbel draws: `loc - scale * log(e)` for exponential `e`."""
    draws = Draws(size, None, ctx, out, loc, scale)
    return draws.result(_scaled(draws, -maths.log(draws.exponential())))


@named
def exponential(
    scale: ArrayLike = 1.0,
    size: Size = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Exponential draws with the mean `scale`."""
    draws = Draws(size, None, ctx, out, scale)
    return draws.result(_scaled(draws, draws.exponential()))


@named
def rayleigh(
    scale: ArrayLike = 1.0,
    size: Size = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Rayleigh draws: the lengths of plane vectors with normal entries of this `scale`."""
    draws = Draws(size, None, ctx, out, scale)
    return draws.result(_scaled(draws, maths.sqrt(2 * draws.exponential())))


def _with_exponent(
    a: ArrayLike, size: Size, ctx: Context | None, out: ndarray | None
) -> tuple[Draws, ndarray]:
    draws = Draws(size, None, ctx, out, a)
    draws.require(draws.parameters[0] > 0, "a > 0")
    return draws, draws.parameters[0]


@named
def weibull(
    a: ArrayLike, size: Size = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Weibull draws: `e ** (1 / a)` for exponential `e`."""
    draws, a = _with_exponent(a, size, ctx, out)
    return draws.result(draws.exponential() ** (1 / a))


@named
def pareto(
    a: ArrayLike, size: Size = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Pareto draws that start at 0: `exp(e / a) - 1` for exponential `e`."""
    draws, a = _with_exponent(a, size, ctx, out)
    return draws.result(maths.expm1(draws.exponential() / a))


@named
def power(
    a: ArrayLike, size: Size = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Draws from 0 to 1 with the density `a * x ** (a - 1)`."""
    draws, a = _with_exponent(a, size, ctx, out)
    return draws.result(draws.uniform() ** (1 / a))


@named
def gamma(
    shape: ArrayLike,
    scale: ArrayLike = 1.0,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Gamma draws with the mean `shape * scale`. Only `scale` has a gradient."""
    draws = Draws(size, dtype, ctx, out, shape, scale)
    standard = maths.exp(draws.log_gamma(draws.parameters.pop(0)))
    return draws.result(_scaled(draws, standard))


@named
def chisquare(
    df: ArrayLike, size: Size = None, dtype: DTypeLike = None, ctx: Context | None = None
) -> ndarray:
    """Sums of the squares of `df` standard normal draws. There is no gradient."""
    return gamma(maths.divide(df, 2), 2.0, size, dtype, ctx)


@named
def beta(
    a: ArrayLike,
    b: ArrayLike,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """Beta draws with the mean `a / (a + b)`. There is no gradient."""
    draws = Draws(size, dtype, ctx, None, a, b)
    first, second = map(draws.log_gamma, draws.parameters)
    return draws.result(nd.sigmoid(first - second))


@named
def multivariate_normal(
    mean: ArrayLike, cov: ArrayLike, size: Size = None, check_valid: None = None, tol: None = None
) -> ndarray:
    """Normal vectors along a last axis. `cov` must be positive definite, and is always checked."""
    one_of(check_valid, (None, "raise"), "check_valid")
    one_of(tol, (None,), "tol")
    mean, cov = promoted((mean, cov), "f")
    factor = linalg.cholesky(cov)
    if mean.shape[-1:] != cov.shape[-1:]:
        raise ValueError(f"a mean of shape {mean.shape} does not fit cov of shape {cov.shape}")
    shape = np.broadcast_shapes(mean.shape, cov.shape[:-1])
    standard = randn(*sizes_of(size or ()), *shape, dtype=mean.dtype, ctx=mean._ctx)
    return mean + (standard[..., None, :] @ factor.swapaxes(-1, -2))[..., 0, :]


def randint(
    low: int,
    high: int | None = None,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Integers from `low` up to `high`, or from 0 up to `low`, equally likely; int64 by default."""
    ends = (0, low) if high is None else (low, high)
    if out is not None:
        size, ctx = out.shape if size is None else size, ctx or out._ctx
    return into(out, RANDINT.create(ctx, (size, "int64" if dtype is None else dtype, *ends)))


@named
def permutation(x: ArrayLike, ctx: Context | None = None) -> ndarray:
    """A copy with its first axis in a random order, or the integers below `x` in one."""
    x = (
        arange(int(x), dtype=INT64, ctx=ctx)
        if isinstance(x, (int, np.integer))
        else as_array(x, ctx)
    )
    return nd.shuffle(x) if len(x) else x.copy()  # type: ignore[return-value]


@named
def shuffle(x: ndarray) -> None:
    """Put the first axis of `x` in a random order, in place."""
    into(x, permutation(x))


@named
def choice(
    a: ArrayLike,
    size: Size = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Entries of the vector `a`, or integers below the number `a`, with the probabilities `p`."""
    ctx = ctx or device_of((a, p, out))
    pool = None if isinstance(a, (int, np.integer)) else as_array(a, ctx)
    count = as_int(a, "a", least=0) if pool is None else len(pool)
    shape = sizes_of(size) if size is not None else () if out is None else out.shape
    wanted = math.prod(shape)
    if wanted > count and not (replace and count):
        raise ValueError(f"cannot choose {wanted} of {count} entries")
    if p is None:
        ids = randint(count or 1, size=shape, ctx=ctx) if replace else permutation(count, ctx)
    else:
        ids = _weighted(asarray(p, FLOAT64, ctx).detach(), count, wanted, replace)
    ids = ids.reshape(-1)[:wanted].reshape(shape)
    return into(out, ids if pool is None else take(pool, ids, 0))


def _weighted(p: ndarray, count: int, wanted: int, replace: bool) -> ndarray:
    if p.shape != (count,):
        raise ValueError(f"p has shape {p.shape}, but there are {count} entries")
    draws = Draws(None, None, None, None, p)
    draws.require((p >= 0) & (abs(p.sum() - 1) < SUM_TOLERANCE), "probabilities that sum to 1")
    if replace:
        return nd.sample_multinomial(p, wanted or 1, dtype="int64")  # type: ignore[return-value]
    draws.require((p > 0).sum() >= wanted, f"{wanted} probabilities above 0")
    return argsort(draws.exponential() / p)  # the order in which exponential clocks ring


def multinomial(
    n: int, pvals: ndarray | Sequence[float], size: Size = None, ctx: Context | None = None
) -> ndarray:
    """How often each outcome comes up in `n` trials, along a last axis, as int64."""
    return count_outcomes(asarray(pvals, FLOAT64, ctx), params=(n, size))
