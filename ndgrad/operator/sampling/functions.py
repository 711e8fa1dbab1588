"""`nd.random_*`, `nd.random.*_like` and `nd.sample_*`: each distribution's three operators.

The `sample_*` forms take arrays of parameters, and add the axes `shape` to theirs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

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


def layout(
    shape: ShapeLike | None, dtype: DTypeLike | None, out: NDArray | None
) -> tuple[ShapeLike | None, DTypeLike | None]:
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
    """Draw samples from a uniform distribution.

    The density is `1 / (high - low)`, from `low` up to but excluding `high`.

    Storage types: the result is dense.

    Args:
        low: The lower bound.
        high: The upper bound.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.

    Examples:
        >>> mx.nd.random_uniform(-1, 1, shape=(2, 3)).shape
        (2, 3)
    """
    return distributions.uniform.random.create(ctx, (*layout(shape, dtype, out), low, high), out)


@public("random_uniform_like", "_random_uniform_like")
def uniform_like(
    data: NDArray,
    low: float = 0,
    high: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw an array like `data` from a uniform distribution.

    The density is `1 / (high - low)`, from `low` up to but excluding `high`.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        low: The lower bound.
        high: The upper bound.
    """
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
    """Draw samples from many uniform distributions at once.

    The density is `1 / (high - low)`, from `low` up to but excluding `high`. Each element of the
    parameter arrays defines one distribution.

    Storage types: dense only.

    Args:
        low: For each distribution, the lower bound.
        high: For each distribution, the upper bound. It has the shape of `low`.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `low.shape + shape`.
    """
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
    """Draw samples from a normal distribution.

    The density is `exp(-((x - loc) / scale)**2 / 2) / (scale * sqrt(2 * pi))`.

    Storage types: the result is dense.

    Args:
        loc: The mean.
        scale: The standard deviation.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.

    Examples:
        >>> mx.nd.random_normal(0, 0.1, shape=(2, 3)).shape
        (2, 3)
    """
    return distributions.normal.random.create(ctx, (*layout(shape, dtype, out), loc, scale), out)


@public("random_normal_like", "_random_normal_like")
def normal_like(
    data: NDArray,
    loc: float = 0,
    scale: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw an array like `data` from a normal distribution.

    The density is `exp(-((x - loc) / scale)**2 / 2) / (scale * sqrt(2 * pi))`.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        loc: The mean.
        scale: The standard deviation.
    """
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
    """Draw samples from many normal distributions at once.

    The density is `exp(-((x - mu) / sigma)**2 / 2) / (sigma * sqrt(2 * pi))`. Each element of the
    parameter arrays defines one distribution.

    Storage types: dense only.

    Args:
        mu: For each distribution, the mean.
        sigma: For each distribution, the standard deviation. It has the shape of `mu`.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `mu.shape + shape`.

    Examples:
        >>> mx.nd.sample_normal(mx.nd.array([0, 10]), mx.nd.array([1, 2]), shape=3).shape
        (2, 3)
    """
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
    """Draw samples from an exponential distribution.

    The density is `lam * exp(-lam * x)` for `x >= 0`, and the mean is `1 / lam`.

    Storage types: the result is dense.

    Args:
        lam: The rate, which is positive.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.
    """
    return distributions.exponential.random.create(ctx, (*layout(shape, dtype, out), lam), out)


@public("random_exponential_like", "_random_exponential_like")
def exponential_like(
    data: NDArray, lam: float = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """Draw an array like `data` from an exponential distribution.

    The density is `lam * exp(-lam * x)` for `x >= 0`, and the mean is `1 / lam`.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        lam: The rate, which is positive.
    """
    return distributions.exponential.like(data, params=(lam,), out=out)


@public("sample_exponential", "_sample_exponential")
def sample_exponential(
    lam: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw samples from many exponential distributions at once.

    The density is `lam * exp(-lam * x)` for `x >= 0`, and the mean is `1 / lam`. Each element of
    the parameter array defines one distribution.

    Storage types: dense only.

    Args:
        lam: For each distribution, the rate, which is positive.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `lam.shape + shape`.
    """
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
    """Draw samples from a gamma distribution.

    The density is `x**(alpha - 1) * exp(-x / beta) / (gamma(alpha) * beta**alpha)` for `x > 0`, and
    the mean is `alpha * beta`.

    Storage types: the result is dense.

    Args:
        alpha: The shape parameter, which is positive.
        beta: The scale (not the rate), which is positive.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.
    """
    return distributions.gamma.random.create(ctx, (*layout(shape, dtype, out), alpha, beta), out)


@public("random_gamma_like", "_random_gamma_like")
def gamma_like(
    data: NDArray,
    alpha: float = 1,
    beta: float = 1,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw an array like `data` from a gamma distribution.

    The density is `x**(alpha - 1) * exp(-x / beta) / (gamma(alpha) * beta**alpha)` for `x > 0`, and
    the mean is `alpha * beta`.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        alpha: The shape parameter, which is positive.
        beta: The scale (not the rate), which is positive.
    """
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
    """Draw samples from many gamma distributions at once.

    The density is `x**(alpha - 1) * exp(-x / beta) / (gamma(alpha) * beta**alpha)` for `x > 0`, and
    the mean is `alpha * beta`. Each element of the parameter arrays defines one distribution.

    Storage types: dense only.

    Args:
        alpha: For each distribution, the shape parameter, which is positive.
        beta: For each distribution, the scale (not the rate), which is positive. It has the shape
            of `alpha`.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `alpha.shape + shape`.
    """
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
    """Draw samples from a Poisson distribution.

    The count `x` has the probability `lam**x * exp(-lam) / x!`.

    Storage types: the result is dense.

    Args:
        lam: The mean, which is at least 0.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.
    """
    return distributions.poisson.random.create(ctx, (*layout(shape, dtype, out), lam), out)


@public("random_poisson_like", "_random_poisson_like")
def poisson_like(
    data: NDArray, lam: float = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """Draw an array like `data` from a Poisson distribution.

    The count `x` has the probability `lam**x * exp(-lam) / x!`.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        lam: The mean, which is at least 0.
    """
    return distributions.poisson.like(data, params=(lam,), out=out)


@public("sample_poisson", "_sample_poisson")
def sample_poisson(
    lam: NDArray,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw samples from many Poisson distributions at once.

    The count `x` has the probability `lam**x * exp(-lam) / x!`. Each element of the parameter array
    defines one distribution.

    Storage types: dense only.

    Args:
        lam: For each distribution, the mean, which is at least 0.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `lam.shape + shape`.
    """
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
    """Draw samples from a negative binomial distribution.

    A draw is the number of failures before `k` successes. The count `x` has the probability
    `binomial(x + k - 1, x) * p**k * (1 - p)**x`.

    Storage types: the result is dense.

    Args:
        k: The number of successes, which is positive.
        p: The probability of a success, above 0 and at most 1.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.
    """
    return distributions.negative_binomial.random.create(
        ctx, (*layout(shape, dtype, out), k, p), out
    )


@public("random_negative_binomial_like", "_random_negative_binomial_like")
def negative_binomial_like(
    data: NDArray, k: float = 1, p: float = 1, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """Draw an array like `data` from a negative binomial distribution.

    A draw is the number of failures before `k` successes. The count `x` has the probability
    `binomial(x + k - 1, x) * p**k * (1 - p)**x`.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        k: The number of successes, which is positive.
        p: The probability of a success, above 0 and at most 1.
    """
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
    """Draw samples from many negative binomial distributions at once.

    A draw is the number of failures before `k` successes. The count `x` has the probability
    `binomial(x + k - 1, x) * p**k * (1 - p)**x`. Each element of the parameter arrays defines one
    distribution.

    Storage types: dense only.

    Args:
        k: For each distribution, the number of successes, which is positive.
        p: For each distribution, the probability of a success, above 0 and at most 1. It has the
            shape of `k`.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `k.shape + shape`.
    """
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
    """Draw samples from a generalized negative binomial distribution.

    The counts have the mean `mu` and the variance `mu + alpha * mu**2`. This is the negative
    binomial distribution with `k = 1 / alpha` and `p = 1 / (1 + alpha * mu)`, or the Poisson
    distribution if `alpha` is 0.

    Storage types: the result is dense.

    Args:
        mu: The mean, which is at least 0.
        alpha: The dispersion, which is at least 0.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: A floating-point type. If left out, it is that of `out`, or float32.
    """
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
    """Draw an array like `data` from a generalized negative binomial distribution.

    The counts have the mean `mu` and the variance `mu + alpha * mu**2`. This is the negative
    binomial distribution with `k = 1 / alpha` and `p = 1 / (1 + alpha * mu)`, or the Poisson
    distribution if `alpha` is 0.

    Storage types: `data` may be CSR or row-sparse. The result is dense.

    Args:
        data: Floats whose shape, dtype and device the result takes. Their values are not used.
        mu: The mean, which is at least 0.
        alpha: The dispersion, which is at least 0.
    """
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
    """Draw samples from many generalized negative binomial distributions at once.

    The counts have the mean `mu` and the variance `mu + alpha * mu**2`. This is the negative
    binomial distribution with `k = 1 / alpha` and `p = 1 / (1 + alpha * mu)`, or the Poisson
    distribution if `alpha` is 0. Each element of the parameter arrays defines one distribution.

    Storage types: dense only.

    Args:
        mu: For each distribution, the mean, which is at least 0.
        alpha: For each distribution, the dispersion, which is at least 0. It has the shape of `mu`.
        shape: The shape of the draws from each distribution; one draw if left out.
        dtype: A floating-point type; float32 if left out.

    Returns:
        An array of shape `mu.shape + shape`.
    """
    return distributions.generalized_negative_binomial.sample(
        mu, alpha, params=(shape, dtype), out=out
    )


normal = random_normal
uniform = random_uniform
