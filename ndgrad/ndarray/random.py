"""`nd.random`: arrays of random numbers. `mx.random.seed` makes them repeatable.

A distribution's parameters may be numbers, or arrays of one shape. With arrays, each entry
describes a distribution of its own, and the axes `shape` are appended to theirs.
"""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from ndgrad.core.context import Context
from ndgrad.core.dtypes import ShapeLike
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.ndarray.creation import full
from ndgrad.ndarray.ndarray import NDArray
from ndgrad.operator.arguments import as_float
from ndgrad.operator.dispatch import Out
from ndgrad.operator.sampling import distributions
from ndgrad.operator.sampling.discrete import random_randint, sample_multinomial, shuffle
from ndgrad.operator.sampling.functions import (
    exponential_like,
    gamma_like,
    generalized_negative_binomial_like,
    layout,
    negative_binomial_like,
    normal_like,
    poisson_like,
    uniform_like,
)

__all__ = [
    "exponential", "exponential_like", "gamma", "gamma_like", "generalized_negative_binomial",
    "generalized_negative_binomial_like", "multinomial", "negative_binomial",
    "negative_binomial_like", "normal", "normal_like", "poisson", "poisson_like", "randint",
    "randn", "shuffle", "uniform", "uniform_like",
]  # fmt: skip


def _draw(
    distribution: distributions.Distribution,
    parameters: tuple[Any, ...],
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
    ctx: Context | None,
    out: NDArray | None,
) -> NDArray:
    like = next((each for each in parameters if isinstance(each, NDArray)), None)
    if like is None:
        return distribution.random.create(ctx, (*layout(shape, dtype, out), *parameters), out)
    if ctx not in (None, like.context):
        raise InvalidValueError(
            f"{distribution.sample.name}: the parameters are on {like.context}, but ctx is {ctx}"
        )
    arrays = [
        each if isinstance(each, NDArray) else full(like.shape, each, like.context, "float64")
        for each in parameters
    ]
    return distribution.sample(*arrays, params=(shape, dtype), out=out)


def uniform(
    low: float | NDArray = 0,
    high: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random numbers spread evenly from `low` up to but excluding `high`.

    Args:
        low: The lower bound, as a number or an array of them.
        high: The upper bound, which is at least `low`, as a number or an array of them.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.

    Examples:
        >>> mx.nd.random.uniform(-1, 1, shape=(2, 3)).shape
        (2, 3)
        >>> mx.nd.random.uniform(mx.nd.array([0, 10]), mx.nd.array([1, 20]), shape=4).shape
        (2, 4)
    """
    return _draw(distributions.uniform, (low, high), shape, dtype, ctx, out)


def normal(
    loc: float | NDArray = 0,
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random numbers from a normal (Gaussian) distribution.

    Args:
        loc: The mean, as a number or an array of them.
        scale: The standard deviation, at least 0, as a number or an array of them.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.

    Examples:
        >>> mx.nd.random.normal(0, 0.01, shape=(2, 3)).shape
        (2, 3)
    """
    return _draw(distributions.normal, (loc, scale), shape, dtype, ctx, out)


def exponential(
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random numbers from an exponential distribution, of density `exp(-x / scale) / scale`.

    Args:
        scale: The mean, above 0, as a number or an array of them.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.
    """
    with naming("random_exponential"):
        if isinstance(scale, NDArray):
            rate: Any = 1 / scale.astype("float64")
        elif as_float(scale, "scale") > 0:
            rate = 1 / scale
        else:
            raise ValueError(f"scale must be positive, not {scale}")
    return _draw(distributions.exponential, (rate,), shape, dtype, ctx, out)


def gamma(
    alpha: float | NDArray = 1,
    beta: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random numbers from a gamma distribution, whose mean is `alpha * beta`.

    The density is proportional to `x ** (alpha - 1) * exp(-x / beta)`.

    Args:
        alpha: The shape parameter, above 0, as a number or an array of them.
        beta: The scale (not the rate), above 0, as a number or an array of them.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.
    """
    return _draw(distributions.gamma, (alpha, beta), shape, dtype, ctx, out)


def poisson(
    lam: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random counts from a Poisson distribution, as floats.

    Args:
        lam: The mean, at least 0, as a number or an array of them.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.
    """
    return _draw(distributions.poisson, (lam,), shape, dtype, ctx, out)


def negative_binomial(
    k: float | NDArray = 1,
    p: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random counts of the failures before the `k`-th success, as floats.

    Their mean is `k * (1 - p) / p`.

    Args:
        k: The number of successes, above 0, as a number or an array of them.
        p: The probability of each success, above 0 and at most 1, as a number or an array of them.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.
    """
    return _draw(distributions.negative_binomial, (k, p), shape, dtype, ctx, out)


def generalized_negative_binomial(
    mu: float | NDArray = 1,
    alpha: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random counts with mean `mu` and variance `mu + alpha * mu**2`, as floats.

    Args:
        mu: The mean, at least 0, as a number or an array of them.
        alpha: The dispersion, at least 0, as a number or an array of them. 0 gives Poisson counts.
        shape: The result's shape, by default that of `out`, or `(1,)`. If a parameter is an array,
            these axes are appended to its shape.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.
    """
    return _draw(distributions.generalized_negative_binomial, (mu, alpha), shape, dtype, ctx, out)


def randn(
    *shape: int,
    loc: float | NDArray = 0,
    scale: float | NDArray = 1,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random numbers from a normal distribution, with the shape given as separate arguments.

    Args:
        *shape: The size of each axis. With none, there is one draw.
        loc: The mean, as a number or an array of them.
        scale: The standard deviation, at least 0, as a number or an array of them.
        dtype: A float dtype. By default it is that of `out`, or float32.
        ctx: The device. By default it is that of the parameters or `out`, or the current context.

    Examples:
        >>> mx.nd.random.randn(2, 3).shape
        (2, 3)
    """
    return normal(loc, scale, shape or None, dtype, ctx, out)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Random integers from `low` up to but excluding `high`, all equally likely.

    Args:
        low: The smallest possible value.
        high: One more than the largest possible value.
        shape: The result's shape. By default it is that of `out`, or `(1,)`.
        dtype: An integer dtype. By default it is that of `out`, or int32.
        ctx: The device. By default it is that of `out`, or the current context.

    Examples:
        >>> mx.nd.random.randint(5, 6, shape=2).asnumpy()
        array([5, 5], dtype=int32)
    """
    return random_randint(low, high, shape, ctx, dtype, out)


def multinomial(
    data: NDArray,
    shape: ShapeLike | None = None,
    get_prob: bool = False,
    out: Out[NDArray] = None,
    dtype: DTypeLike = "int32",
    name: str | None = None,
) -> NDArray | list[NDArray]:
    """Random class indices, drawn with replacement by the given probabilities.

    Args:
        data: Probabilities of shape `(..., classes)`. Each row is a distribution of its own.
            Without `get_prob`, any weights that are not negative will do.
        shape: The shape of the draws from each distribution. By default there is one.
        get_prob: Also return the logarithm of each draw's probability, which has a gradient, as
            REINFORCE needs. Each row must then sum to 1.
        dtype: The dtype of the indices.

    Returns:
        Indices of shape `data.shape[:-1] + shape`. With `get_prob`, a list of those and their
        log-probabilities.

    Examples:
        >>> mx.nd.random.multinomial(mx.nd.array([[0, 1, 0], [0, 0, 1]])).asnumpy()
        array([1, 2], dtype=int32)
    """
    return sample_multinomial(data, shape, get_prob, dtype, out)
