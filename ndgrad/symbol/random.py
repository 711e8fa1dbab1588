"""`sym.random`: the functions of `nd.random`. Parameters are numbers, or symbols of one shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import DTypeLike

from ndgrad.core.dtypes import ShapeLike
from ndgrad.core.errors import InvalidTypeError, InvalidValueError
from ndgrad.ndarray import random as _arrays
from ndgrad.symbol import namespaces as _namespaces
from ndgrad.symbol import symbol as _symbol
from ndgrad.symbol.symbol import Symbol

_Shape = ShapeLike | None
_DType = DTypeLike | None


def _draw(
    kind: str, given: Mapping[str, Any], shape: _Shape, dtype: _DType, kwargs: Mapping[str, Any]
) -> Symbol:
    like = next((each for each in given.values() if isinstance(each, Symbol)), None)
    if like is None:
        return _symbol.apply(f"_random_{kind}", **given, shape=shape, dtype=dtype, **kwargs)
    inputs = [x if isinstance(x, Symbol) else like.ones_like() * x for x in given.values()]
    return _symbol.apply(f"_sample_{kind}", *inputs, shape=shape, dtype=dtype, **kwargs)


def uniform(
    low: float | Symbol = 0,
    high: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Random numbers that are uniform from `low` up to but excluding `high`.

    Args:
        low: The lower bound: a number or a symbol.
        high: The upper bound: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, kwargs)


def normal(
    loc: float | Symbol = 0,
    scale: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Random numbers from a normal (Gaussian) distribution.

    Args:
        loc: The mean: a number or a symbol.
        scale: The standard deviation: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, kwargs)


def randn(*shape: int, **kwargs: Any) -> Symbol:
    """Random numbers from a normal distribution, with the sizes as separate arguments.

    Args:
        *shape: The size of each axis.
        **kwargs: The other arguments of `normal`, such as `loc` and `scale`.
    """
    return normal(shape=shape or None, **kwargs)


def poisson(
    lam: float | Symbol = 1, shape: _Shape = None, dtype: _DType = None, **kwargs: object
) -> Symbol:
    """Random counts from a Poisson distribution.

    Args:
        lam: The mean: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return _draw("poisson", {"lam": lam}, shape, dtype, kwargs)


def exponential(
    scale: float | Symbol = 1, shape: _Shape = None, dtype: _DType = None, **kwargs: object
) -> Symbol:
    """Random numbers from an exponential distribution, of density `exp(-x / scale) / scale`.

    Args:
        scale: The mean: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    if not isinstance(scale, Symbol) and not scale > 0:
        raise InvalidValueError(f"exponential: scale must be positive, not {scale}")
    return _draw("exponential", {"lam": 1 / scale}, shape, dtype, kwargs)


def gamma(
    alpha: float | Symbol = 1,
    beta: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Random numbers from a gamma distribution, whose mean is `alpha * beta`.

    Args:
        alpha: The shape parameter: a number or a symbol.
        beta: The scale parameter: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, kwargs)


def negative_binomial(
    k: float | Symbol = 1,
    p: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Random counts of the failures before `k` successes.

    Args:
        k: The number of successes: a number or a symbol.
        p: The probability of a success: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, kwargs)


def generalized_negative_binomial(
    mu: float | Symbol = 1,
    alpha: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Random counts with the mean `mu` and the variance `mu + alpha * mu**2`.

    Args:
        mu: The mean: a number or a symbol.
        alpha: The dispersion: a number or a symbol.
        shape: The result's shape. If a parameter is a symbol, these axes are appended to its shape.
            Otherwise a size of 0, or no shape, is inferred from the operators that use the result.
        dtype: A float dtype, by default float32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    return _draw("generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, kwargs)


def randint(
    low: int, high: int, shape: _Shape = None, dtype: _DType = None, **kwargs: object
) -> Symbol:
    """Random integers from `low` up to but excluding `high`, all equally likely.

    Args:
        low: The smallest possible value, as a number.
        high: One more than the largest possible value.
        shape: The result's shape. A size of 0, or no shape, is inferred from the operators that use
            the result.
        dtype: An integer dtype, by default int32.
        **kwargs: `name` and `attr`, as for any operator.
    """
    if isinstance(low, Symbol) or isinstance(high, Symbol):
        raise InvalidTypeError("randint: low and high must be numbers, not symbols")
    return _draw("randint", {"low": low, "high": high}, shape, dtype, kwargs)


def multinomial(
    data: Symbol,
    shape: _Shape = None,
    get_prob: bool = True,
    dtype: _DType = "int32",
    **kwargs: object,
) -> Symbol:
    """Random class indices, drawn with replacement by the given probabilities.

    Args:
        data: Probabilities of shape `(..., classes)`. Each row is a distribution of its own.
        shape: The shape of the draws from each distribution. By default there is one.
        get_prob: Add a second output, with the logarithm of each draw's probability. Unlike in
            `nd.random.multinomial`, it is true by default.
        dtype: The dtype of the indices.
        **kwargs: `name` and `attr`, as for any operator.

    Returns:
        A symbol for indices of shape `data.shape[:-1] + shape`.
    """
    kwargs |= {"shape": shape, "get_prob": get_prob, "dtype": dtype}
    return _symbol.apply("_sample_multinomial", data, **kwargs)


__getattr__ = _namespaces.mirror(globals(), _arrays, "_random_")
