"""`nd.random`: random arrays.

Parameters are numbers, or arrays of one shape, to which the axes `shape` are then added.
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
    """Uniform draws from `low` up to but excluding `high`.

    >>> mx.nd.random.uniform(mx.nd.array([0, 10]), mx.nd.array([1, 20]), shape=3).shape
    (2, 3)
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
    """Normal draws with mean `loc` and standard deviation `scale`."""
    return _draw(distributions.normal, (loc, scale), shape, dtype, ctx, out)


def exponential(
    scale: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Exponential draws with mean `scale`."""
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
    """Gamma draws with shape `alpha` and scale `beta`."""
    return _draw(distributions.gamma, (alpha, beta), shape, dtype, ctx, out)


def poisson(
    lam: float | NDArray = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Poisson draws with mean `lam`."""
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
    """Failures before `k` successes, each of probability `p`."""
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
    """Counts with mean `mu` and variance `mu + alpha * mu**2`."""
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
    """`normal`, with the sizes as separate arguments."""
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
    """Integers from `low` up to but excluding `high`, equally likely; int32 by default."""
    return random_randint(low, high, shape, ctx, dtype, out)


def multinomial(
    data: NDArray,
    shape: ShapeLike | None = None,
    get_prob: bool = False,
    out: Out[NDArray] = None,
    dtype: DTypeLike = "int32",
    name: str | None = None,
) -> NDArray | list[NDArray]:
    """Indices drawn by the probabilities on the last axis of `data`. See `sample_multinomial`."""
    return sample_multinomial(data, shape, get_prob, dtype, out)
