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
from ndgrad.core.array import Array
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
    """Draw evenly from `low` up to `high`. Gradients reach both.

    Args:
        low: The lower end, as a number or an array.
        high: The upper end, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32, where
            NumPy has float64.
        ctx: The device; by default that of a parameter, or else the current one.
    """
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
    """Draw from a normal distribution. Gradients reach `loc` and `scale`.

    Args:
        loc: The mean, as a number or an array.
        scale: The standard deviation, which is at least 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32, where
            NumPy has float64.
        ctx: The device; by default that of a parameter, or else the current one.

    Examples:
        >>> mx.np.random.normal(mx.np.zeros(3), 1, size=(2, 3)).shape
        (2, 3)
    """
    if _are_numbers(loc, scale, out):
        return NORMAL.create(ctx, (size, dtype, loc, scale))
    draws = Draws(size, dtype, ctx, out, loc, scale)
    return draws.result(_scaled(draws, draws.normal()))


def rand(*size: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """Draw evenly from 0 up to 1.

    Args:
        *size: The size of each axis of the result.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
    return uniform(0, 1, size, dtype, ctx)


def randn(*size: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """Draw from the normal distribution with mean 0 and variance 1.

    Args:
        *size: The size of each axis of the result.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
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
    """Draw `exp(mean + sigma * z)`, for standard normal `z`. Gradients reach both parameters.

    Args:
        mean: The mean of the logarithm, as a number or an array.
        sigma: The standard deviation of the logarithm, which is at least 0.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32, where
            NumPy has float64.
        ctx: The device; by default that of a parameter, or else the current one.
    """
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
    """Draw `loc + scale * log(u / (1 - u))`, for uniform `u`. Gradients reach both parameters.

    Args:
        loc: The centre, as a number or an array.
        scale: The width, which is at least 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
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
    """Draw `loc - scale * log(-log(u))`, for uniform `u`. Gradients reach both parameters.

    Args:
        loc: The mode, as a number or an array.
        scale: The width, which is at least 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    draws = Draws(size, None, ctx, out, loc, scale)
    return draws.result(_scaled(draws, -maths.log(draws.exponential())))


@named
def exponential(
    scale: ArrayLike = 1.0,
    size: Size = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw `-scale * log(u)`, for uniform `u`. Gradients reach `scale`.

    Args:
        scale: The mean, which is at least 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    draws = Draws(size, None, ctx, out, scale)
    return draws.result(_scaled(draws, draws.exponential()))


@named
def rayleigh(
    scale: ArrayLike = 1.0,
    size: Size = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw `scale * sqrt(-2 * log(u))`, for uniform `u`. Gradients reach `scale`.

    Args:
        scale: The mode, which is at least 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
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
    """Draw `(-log(u))**(1 / a)`, for uniform `u`. Gradients reach `a`.

    Args:
        a: The shape parameter, which is above 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    draws, a = _with_exponent(a, size, ctx, out)
    return draws.result(draws.exponential() ** (1 / a))


@named
def pareto(
    a: ArrayLike, size: Size = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Draw `u**(-1 / a) - 1`, for uniform `u`: Pareto's law, moved to 0. Gradients reach `a`.

    Args:
        a: The shape parameter, which is above 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    draws, a = _with_exponent(a, size, ctx, out)
    return draws.result(maths.expm1(draws.exponential() / a))


@named
def power(
    a: ArrayLike, size: Size = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Draw from 0 to 1 with the density `a * x**(a - 1)`. Gradients reach `a`.

    Args:
        a: The shape parameter, which is above 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        ctx: The device; by default that of a parameter, or else the current one.
    """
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
    """Draw with a density proportional to `x**(shape - 1) * exp(-x / scale)`.

    The mean is `shape * scale`. Gradients reach `scale`; a `shape` that needs one is refused.

    Args:
        shape: The shape parameter, which is above 0, as a number or an array.
        scale: The width, which is at least 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32, where
            NumPy has float64.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    draws = Draws(size, dtype, ctx, out, shape, scale)
    standard = maths.exp(draws.log_gamma(draws.parameters.pop(0)))
    return draws.result(_scaled(draws, standard))


@named
def chisquare(
    df: ArrayLike, size: Size = None, dtype: DTypeLike = None, ctx: Context | None = None
) -> ndarray:
    """Draw sums of the squares of `df` standard normal values. It has no gradient.

    Args:
        df: The degrees of freedom, which are above 0, as a number or an array.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32, where
            NumPy has float64.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    return gamma(maths.divide(df, 2), 2.0, size, dtype, ctx)


@named
def beta(
    a: ArrayLike,
    b: ArrayLike,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """Draw from 0 to 1, with a density proportional to `x**(a - 1) * (1 - x)**(b - 1)`.

    The mean is `a / (a + b)`. It has no gradient.

    Args:
        a: The first shape parameter, which is above 0, as a number or an array.
        b: The second, likewise.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32, where
            NumPy has float64.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    draws = Draws(size, dtype, ctx, None, a, b)
    first, second = map(draws.log_gamma, draws.parameters)
    return draws.result(nd.sigmoid(first - second))


@named
def multivariate_normal(
    mean: ArrayLike,
    cov: ArrayLike,
    size: Size = None,
    check_valid: str | None = None,
    tol: None = None,
) -> ndarray:
    """Draw vectors from a normal distribution. Gradients reach `mean` and `cov`.

    Args:
        mean: The mean, with shape `(..., n)`. Unlike in NumPy, there may be a stack of them.
        cov: The covariance, with shape `(..., n, n)`. Unlike in NumPy, it must be positive
            definite, and only its lower triangle is read.
        size: Axes that come first in the result.
        check_valid: None or "raise", since a matrix that is not positive definite is always
            refused.
        tol: Must be None.

    Returns:
        An array of shape `(*size, ..., n)`.
    """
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
    """Draw integers from `low` to `high - 1`, all equally likely.

    Args:
        low: The smallest value. Without `high` it is the end, and values start at 0. Unlike in
            NumPy, neither may be an array.
        high: The end, which is left out.
        size: The shape of the result; by default it has no axes.
        dtype: An integer dtype; int64 by default.
        ctx: The device; by default the current one.
    """
    ends = (0, low) if high is None else (low, high)
    if out is not None:
        size, ctx = out.shape if size is None else size, ctx or out._ctx
    return into(out, RANDINT.create(ctx, (size, "int64" if dtype is None else dtype, *ends)))


@named
def permutation(x: ArrayLike, ctx: Context | None = None) -> ndarray:
    """A copy with its slices along the first axis in a random order.

    Args:
        x: An array; or an integer, which stands for the int64 values from 0 to `x - 1`.
        ctx: The device; by default that of an array among the arguments, or else the current one.
    """
    if isinstance(x, (int, np.integer)):
        x = arange(int(x), dtype=INT64, ctx=ctx)
    x = asarray(as_array(x, ctx), ctx=ctx)
    return nd.shuffle(x) if len(x) else x.copy()  # type: ignore[return-value]


@named
def shuffle(x: ndarray) -> None:
    """Put an array's slices along the first axis in a random order, in place.

    Args:
        x: An array of `mx.np`, with at least one axis.
    """
    if not isinstance(x, Array):
        raise TypeError(f"needs an array of mx.np, not {type(x).__name__}; see permutation")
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
    """Draw entries of a vector at random.

    Args:
        a: The vector; or an integer, which stands for the int64 values from 0 to `a - 1`.
        size: The shape of the result; by default it has no axes.
        replace: Whether an entry can be drawn more than once.
        p: The probability of each entry; they must sum to 1. By default all are equally likely.
        ctx: The device; by default that of an array among the arguments, or else the current one.
    """
    ctx = ctx or device_of((a, p, out))
    pool = None if isinstance(a, (int, np.integer)) else asarray(as_array(a, ctx), ctx=ctx)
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
    """Count how often each outcome comes up in a number of trials.

    Args:
        n: The number of trials.
        pvals: A vector with the probability of each outcome. The last gets what the others leave.
        size: The shape of a batch of such experiments.
        ctx: The device; by default that of an array among the arguments, or else the current one.

    Returns:
        int64 counts of shape `(*size, len(pvals))`.
    """
    return count_outcomes(asarray(pvals, FLOAT64, ctx), params=(n, size))
