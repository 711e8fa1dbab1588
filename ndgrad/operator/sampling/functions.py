"""`nd.random_*`, `nd.random.*_like` and `nd.sample_*`: each distribution's three operators.

The `sample_*` forms take arrays of parameters, and add the axes `shape` to theirs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from ndgrad.core.array import Array
from ndgrad.core.context import Context
from ndgrad.core.dtypes import ShapeLike
from ndgrad.operator.registry import public
from ndgrad.operator.sampling import distributions

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray

__all__ = [
    "normal",
    "random_exponential",
    "random_gamma",
    "random_generalized_negative_binomial",
    "random_negative_binomial",
    "random_normal",
    "random_poisson",
    "random_uniform",
    "sample_exponential",
    "sample_gamma",
    "sample_generalized_negative_binomial",
    "sample_negative_binomial",
    "sample_normal",
    "sample_poisson",
    "sample_uniform",
    "uniform",
]  # fmt: skip


def layout(shape: ShapeLike | None, dtype: DTypeLike | None, out: Any) -> tuple[Any, Any]:
    """The shape and dtype to draw: those of `out`, where they are not given."""
    if not isinstance(out, Array):
        return shape, dtype
    return out._data.shape if shape is None else shape, out._data.dtype if dtype is None else dtype


@public("random_uniform", "_random_uniform", "uniform")
def random_uniform(
    low: float = 0,
    high: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Uniform draws from `low` up to but excluding `high`."""
    return distributions.uniform.random.create(ctx, (*layout(shape, dtype, out), low, high), out)


@public("random_uniform_like", "_random_uniform_like")
def uniform_like(
    data: NDArray,
    low: float = 0,
    high: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`random_uniform` with the shape, dtype and device of `data`."""
    return distributions.uniform.like(data, params=(low, high), out=out)


@public("sample_uniform", "_sample_uniform")
def sample_uniform(
    low: NDArray,
    high: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Uniform draws from `low` up to but excluding `high`, entry by entry."""
    return distributions.uniform.sample(low, high, params=(shape, dtype), out=out)


@public("random_normal", "_random_normal", "normal")
def random_normal(
    loc: float = 0,
    scale: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Normal draws with mean `loc` and standard deviation `scale`."""
    return distributions.normal.random.create(ctx, (*layout(shape, dtype, out), loc, scale), out)


@public("random_normal_like", "_random_normal_like")
def normal_like(
    data: NDArray,
    loc: float = 0,
    scale: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`random_normal` with the shape, dtype and device of `data`."""
    return distributions.normal.like(data, params=(loc, scale), out=out)


@public("sample_normal", "_sample_normal")
def sample_normal(
    mu: NDArray,
    sigma: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Normal draws with mean `mu` and standard deviation `sigma`, entry by entry."""
    return distributions.normal.sample(mu, sigma, params=(shape, dtype), out=out)


@public("random_exponential", "_random_exponential")
def random_exponential(
    lam: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Exponential draws with rate `lam`."""
    return distributions.exponential.random.create(ctx, (*layout(shape, dtype, out), lam), out)


@public("random_exponential_like", "_random_exponential_like")
def exponential_like(
    data: NDArray, lam: float = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """`random_exponential` with the shape, dtype and device of `data`."""
    return distributions.exponential.like(data, params=(lam,), out=out)


@public("sample_exponential", "_sample_exponential")
def sample_exponential(
    lam: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Exponential draws with rate `lam`, entry by entry."""
    return distributions.exponential.sample(lam, params=(shape, dtype), out=out)


@public("random_gamma", "_random_gamma")
def random_gamma(
    alpha: float = 1,
    beta: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Gamma draws with shape `alpha` and scale `beta`."""
    return distributions.gamma.random.create(ctx, (*layout(shape, dtype, out), alpha, beta), out)


@public("random_gamma_like", "_random_gamma_like")
def gamma_like(
    data: NDArray,
    alpha: float = 1,
    beta: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`random_gamma` with the shape, dtype and device of `data`."""
    return distributions.gamma.like(data, params=(alpha, beta), out=out)


@public("sample_gamma", "_sample_gamma")
def sample_gamma(
    alpha: NDArray,
    beta: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Gamma draws with shape `alpha` and scale `beta`, entry by entry."""
    return distributions.gamma.sample(alpha, beta, params=(shape, dtype), out=out)


@public("random_poisson", "_random_poisson")
def random_poisson(
    lam: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Poisson draws with mean `lam`."""
    return distributions.poisson.random.create(ctx, (*layout(shape, dtype, out), lam), out)


@public("random_poisson_like", "_random_poisson_like")
def poisson_like(
    data: NDArray, lam: float = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """`random_poisson` with the shape, dtype and device of `data`."""
    return distributions.poisson.like(data, params=(lam,), out=out)


@public("sample_poisson", "_sample_poisson")
def sample_poisson(
    lam: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Poisson draws with mean `lam`, entry by entry."""
    return distributions.poisson.sample(lam, params=(shape, dtype), out=out)


@public("random_negative_binomial", "_random_negative_binomial")
def random_negative_binomial(
    k: float = 1,
    p: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Failures before `k` successes, each of probability `p`."""
    return distributions.negative_binomial.random.create(
        ctx, (*layout(shape, dtype, out), k, p), out
    )


@public("random_negative_binomial_like", "_random_negative_binomial_like")
def negative_binomial_like(
    data: NDArray, k: float = 1, p: float = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """`random_negative_binomial` with the shape, dtype and device of `data`."""
    return distributions.negative_binomial.like(data, params=(k, p), out=out)


@public("sample_negative_binomial", "_sample_negative_binomial")
def sample_negative_binomial(
    k: NDArray,
    p: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Failures before `k` successes, each of probability `p`, entry by entry."""
    return distributions.negative_binomial.sample(k, p, params=(shape, dtype), out=out)


@public("random_generalized_negative_binomial", "_random_generalized_negative_binomial")
def random_generalized_negative_binomial(
    mu: float = 1,
    alpha: float = 1,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Counts with mean `mu` and variance `mu + alpha * mu**2`."""
    return distributions.generalized_negative_binomial.random.create(
        ctx, (*layout(shape, dtype, out), mu, alpha), out
    )


@public("random_generalized_negative_binomial_like", "_random_generalized_negative_binomial_like")
def generalized_negative_binomial_like(
    data: NDArray,
    mu: float = 1,
    alpha: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`random_generalized_negative_binomial` with the shape, dtype and device of `data`."""
    return distributions.generalized_negative_binomial.like(data, params=(mu, alpha), out=out)


@public("sample_generalized_negative_binomial", "_sample_generalized_negative_binomial")
def sample_generalized_negative_binomial(
    mu: NDArray,
    alpha: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Counts with mean `mu` and variance `mu + alpha * mu**2`, entry by entry."""
    return distributions.generalized_negative_binomial.sample(
        mu, alpha, params=(shape, dtype), out=out
    )


normal = random_normal
uniform = random_uniform
