"""The densities of the distributions, and their gradients for samples and parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import INPUTS, OUTPUT, Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.registry import public

__all__ = [
    "random_pdf_dirichlet", "random_pdf_exponential", "random_pdf_gamma",
    "random_pdf_generalized_negative_binomial", "random_pdf_negative_binomial",
    "random_pdf_normal", "random_pdf_poisson", "random_pdf_uniform",
]  # fmt: skip


class _Functions:
    """A device's special functions, beside its `xp`."""

    def __init__(self, xp: Xp) -> None:
        self.xp = xp

    def __getattr__(self, name: str) -> Callable[..., Buffer]:
        return getattr(backend_of(self.xp).scipy.special, name)  # type: ignore[no-any-return]

    def ratio(self, a: Buffer, b: Buffer) -> Buffer:
        """The derivative of `xlogy(a, b)` by `b`: zero at 0 / 0."""
        return a / self.xp.where((a == 0) & (b == 0), 1, b)  # type: ignore[no-any-return]


def _density(
    name: str,
    logarithm: Callable[..., Buffer],
    slopes: Callable[..., Sequence[Buffer]],
    outside: Callable[..., Buffer] = lambda x, *parameters: x < 0,
    event: int = 0,
    counts: bool = False,
) -> Operator:
    """The operator for a log density, its derivatives by each input, and where it is zero.

    They get float64 arrays that broadcast together. One sample has `event` axes. Samples that are
    `counts` may have any dtype, and have no derivative.
    """

    def aligned(arrays: Sequence[Buffer]) -> list[Buffer]:
        x, *parameters = (each.astype(np.float64) for each in arrays)
        shape, cut = parameters[0].shape, parameters[0].ndim - event
        shape = *shape[:cut], *[1] * (x.ndim - len(shape)), *shape[cut:]
        return [x, *(each.reshape(shape) for each in parameters)]

    def result_shape(arrays: Sequence[Shaped], is_log: bool) -> Shape:
        return arrays[0].shape[: arrays[0].ndim - event] or (1,)

    @builtin(
        f"random_pdf_{name}", result_shape, dtypes="float", variadic=True, indices=[0] * counts
    )
    def operator(xp: Xp, arrays: list[Buffer], is_log: bool) -> Buffer:
        wide = aligned(arrays)
        logs = xp.where(outside(*wide), -np.inf, logarithm(_Functions(xp), *wide))
        found = (logs if is_log else xp.exp(logs)).astype(arrays[1].dtype)
        return found.reshape(result_shape(arrays, is_log))

    @operator.check
    def check(arrays: list[Shaped], is_log: bool) -> tuple[bool]:
        (x, first, *_), cut = arrays, arrays[1].ndim - event
        if any(each.shape != first.shape for each in arrays[2:]):
            raise ValueError("the parameters must have one shape")
        if x.ndim < first.ndim or x.shape[:cut] + x.shape[x.ndim - event :] != first.shape:
            raise ValueError(
                "sample must have the parameters' shape, with axes for the draws added"
            )
        return (bool(is_log),)

    @operator.backward(saves=(INPUTS, OUTPUT))
    def gradient(
        xp: Xp, wrt: Wrt, dy: Buffer, arrays: list[Buffer], y: Buffer, is_log: bool
    ) -> Gradients:
        wide = aligned(arrays)
        x, cut = wide[0], arrays[1].ndim - event
        shape = x.shape[: x.ndim - event] + (1,) * event
        head, zero = (dy if is_log else dy * y).reshape(shape), y == (-np.inf if is_log else 0)
        terms = [xp.where(zero.reshape(shape), 0, head * s) for s in slopes(_Functions(xp), *wide)]
        dx, draws = None if counts else terms.pop(0), tuple(range(cut, x.ndim - event))
        return [dx, *(each.sum(axis=draws) if draws else each for each in terms)]

    return operator


_uniform = _density(
    "uniform",
    lambda f, x, low, high: f.xp.where(x == x, -f.xp.log(high - low), x),
    lambda f, x, low, high: (f.xp.zeros_like(x), 1 / (high - low), 1 / (low - high)),
    lambda x, low, high: (x < low) | (x > high),
)
_normal = _density(
    "normal",
    lambda f, x, mu, sigma: -(((x - mu) / sigma) ** 2) / 2 - f.xp.log(sigma * math.sqrt(math.tau)),
    lambda f, x, mu, sigma: (
        (mu - x) / sigma**2,
        (x - mu) / sigma**2,
        (((x - mu) / sigma) ** 2 - 1) / sigma,
    ),
    lambda x, mu, sigma: abs(x) == np.inf,
)
_exponential = _density(
    "exponential", lambda f, x, lam: f.xp.log(lam) - lam * x, lambda f, x, lam: (-lam, 1 / lam - x)
)
_gamma = _density(
    "gamma",
    lambda f, x, a, b: a * f.xp.log(b) + f.xlogy(a - 1, x) - b * x - f.gammaln(a),
    lambda f, x, a, b: (f.ratio(a - 1, x) - b, f.xp.log(b * x) - f.digamma(a), a / b - x),
)
_poisson = _density(
    "poisson",
    lambda f, x, lam: f.xlogy(x, lam) - lam - f.gammaln(x + 1),
    lambda f, x, lam: [f.ratio(x, lam) - 1],
    counts=True,
)
_dirichlet = _density(
    "dirichlet",
    lambda f, x, a: (f.xlogy(a - 1, x) - f.gammaln(a)).sum(axis=-1) + f.gammaln(a.sum(axis=-1)),
    lambda f, x, a: (
        f.ratio(a - 1, x),
        f.xp.log(x) - f.digamma(a) + f.digamma(a.sum(axis=-1, keepdims=True)),
    ),
    lambda x, a: (x < 0).any(axis=-1),
    event=1,
)


def _log_failures(f: _Functions, x: Buffer, k: Buffer, p: Buffer) -> Buffer:
    ways = f.gammaln(x + k) - f.gammaln(x + 1) - f.gammaln(k)
    return ways + k * f.xp.log(p) + f.xlog1py(x, -p)  # type: ignore[no-any-return]


def _failure_slopes(f: _Functions, x: Buffer, k: Buffer, p: Buffer) -> Sequence[Buffer]:
    return f.digamma(x + k) - f.digamma(k) + f.xp.log(p), k / p - f.ratio(x, 1 - p)


def _generalized_slopes(f: _Functions, x: Buffer, mu: Buffer, alpha: Buffer) -> Sequence[Buffer]:
    p = 1 / (mu * alpha + 1)
    by_k, by_p = _failure_slopes(f, x, 1 / alpha, p)
    return -by_p * p * p * alpha, -by_p * p * p * mu - by_k / alpha**2


_negative_binomial = _density("negative_binomial", _log_failures, _failure_slopes, counts=True)
_generalized = _density(
    "generalized_negative_binomial",
    lambda f, x, mu, alpha: _log_failures(f, x, 1 / alpha, 1 / (mu * alpha + 1)),
    _generalized_slopes,
    counts=True,
)


@public("random_pdf_uniform", "_random_pdf_uniform")
def random_pdf_uniform(
    sample: Array[A],
    low: Array[A],
    high: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the density of uniform distributions.

    The density is `1 / (high - low)` from `low` to `high`, and 0 outside.

    Storage types: dense only.

    Args:
        sample: The points `x`. It has the shape of `low`, and then any axes for several samples of
            each distribution.
        low: The lower bounds, one for each distribution.
        high: The upper bounds, with the shape of `low`.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.

    Examples:
        >>> low, high = mx.nd.array([0]), mx.nd.array([4])
        >>> mx.nd.random_pdf_uniform(mx.nd.array([[1, 5]]), low, high).asnumpy()
        array([[0.25, 0.  ]], dtype=float32)
    """
    return _uniform(sample, low, high, params=(is_log,), out=out)


@public("random_pdf_normal", "_random_pdf_normal")
def random_pdf_normal(
    sample: Array[A],
    mu: Array[A],
    sigma: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the density of normal distributions.

    The density is `exp(-((x - mu) / sigma)**2 / 2) / (sigma * sqrt(2 * pi))`.

    Storage types: dense only.

    Args:
        sample: The points `x`. It has the shape of `mu`, and then any axes for several samples of
            each distribution.
        mu: The means, one for each distribution.
        sigma: The standard deviations, with the shape of `mu`.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.
    """
    return _normal(sample, mu, sigma, params=(is_log,), out=out)


@public("random_pdf_exponential", "_random_pdf_exponential")
def random_pdf_exponential(
    sample: Array[A],
    lam: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the density of exponential distributions.

    The density is `lam * exp(-lam * x)` for `x >= 0`.

    Storage types: dense only.

    Args:
        sample: The points `x`. It has the shape of `lam`, and then any axes for several samples of
            each distribution.
        lam: The rates, one for each distribution.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.
    """
    return _exponential(sample, lam, params=(is_log,), out=out)


@public("random_pdf_gamma", "_random_pdf_gamma")
def random_pdf_gamma(
    sample: Array[A],
    alpha: Array[A],
    beta: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the density of gamma distributions.

    The density is `beta**alpha * x**(alpha - 1) * exp(-beta * x) / gamma(alpha)` for `x >= 0`. Here
    `beta` is the rate, whereas `random.gamma` takes the scale, which is its reciprocal.

    Storage types: dense only.

    Args:
        sample: The points `x`. It has the shape of `alpha`, and then any axes for several samples
            of each distribution.
        alpha: The shape parameters, one for each distribution.
        beta: The rates, with the shape of `alpha`.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.
    """
    return _gamma(sample, alpha, beta, params=(is_log,), out=out)


@public("random_pdf_poisson", "_random_pdf_poisson")
def random_pdf_poisson(
    sample: Array[A],
    lam: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the probability of counts under Poisson distributions.

    The count `x` has the probability `lam**x * exp(-lam) / x!`.

    Storage types: dense only.

    Args:
        sample: The counts `x`. It has the shape of `lam`, and then any axes for several samples of
            each distribution.
        lam: The means, one for each distribution.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.
    """
    return _poisson(sample, lam, params=(is_log,), out=out)


@public("random_pdf_negative_binomial", "_random_pdf_negative_binomial")
def random_pdf_negative_binomial(
    sample: Array[A],
    k: Array[A],
    p: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the probability of counts under negative binomial distributions.

    The probability of `x` failures before `k` successes is
    `binomial(x + k - 1, x) * p**k * (1 - p)**x`.

    Storage types: dense only.

    Args:
        sample: The counts `x`. It has the shape of `k`, and then any axes for several samples of
            each distribution.
        k: The numbers of successes, one for each distribution.
        p: The probabilities of a success, with the shape of `k`.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.
    """
    return _negative_binomial(sample, k, p, params=(is_log,), out=out)


@public("random_pdf_generalized_negative_binomial", "_random_pdf_generalized_negative_binomial")
def random_pdf_generalized_negative_binomial(
    sample: Array[A],
    mu: Array[A],
    alpha: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the probability of counts under generalized negative binomial distributions.

    These have the mean `mu` and the variance `mu + alpha * mu**2`. They are the negative binomial
    distributions with `k = 1 / alpha` and `p = 1 / (1 + alpha * mu)`.

    Storage types: dense only.

    Args:
        sample: The counts `x`. It has the shape of `mu`, and then any axes for several samples of
            each distribution.
        mu: The means, one for each distribution.
        alpha: The positive dispersions, with the shape of `mu`.
        is_log: Whether to return the logarithm.

    Returns:
        An array with the shape of `sample`.
    """
    return _generalized(sample, mu, alpha, params=(is_log,), out=out)


@public("random_pdf_dirichlet", "_random_pdf_dirichlet")
def random_pdf_dirichlet(
    sample: Array[A],
    alpha: Array[A],
    is_log: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Evaluate the density of Dirichlet distributions.

    The density of a vector `x` is `gamma(sum(alpha)) * prod(x**(alpha - 1) / gamma(alpha))`.

    Storage types: dense only.

    Args:
        sample: Vectors that each sum to 1, of shape `(..., k)`, or `(..., samples, k)` for several
            samples of each distribution.
        alpha: The concentrations, of shape `(..., k)`.
        is_log: Whether to return the logarithm.

    Returns:
        An array of shape `sample.shape[:-1]`.
    """
    return _dirichlet(sample, alpha, params=(is_log,), out=out)
