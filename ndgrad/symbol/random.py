"""`sym.random`: the functions of `nd.random`. Parameters are numbers, or symbols of one shape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import DTypeLike

from ndgrad.core.dtypes import ShapeLike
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
    """Uniform draws from `low` up to but excluding `high`."""
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, kwargs)


def normal(
    loc: float | Symbol = 0,
    scale: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Normal draws with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, kwargs)


def randn(*shape: int, **kwargs: Any) -> Symbol:
    """`normal`, with the sizes as separate arguments."""
    return normal(shape=shape or None, **kwargs)


def poisson(
    lam: float | Symbol = 1, shape: _Shape = None, dtype: _DType = None, **kwargs: object
) -> Symbol:
    """Poisson draws with mean `lam`."""
    return _draw("poisson", {"lam": lam}, shape, dtype, kwargs)


def exponential(
    scale: float | Symbol = 1, shape: _Shape = None, dtype: _DType = None, **kwargs: object
) -> Symbol:
    """Exponential draws with mean `scale`."""
    return _draw("exponential", {"lam": 1 / scale}, shape, dtype, kwargs)


def gamma(
    alpha: float | Symbol = 1,
    beta: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Gamma draws with shape `alpha` and scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, kwargs)


def negative_binomial(
    k: float | Symbol = 1,
    p: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Failures before `k` successes, each of probability `p`."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, kwargs)


def generalized_negative_binomial(
    mu: float | Symbol = 1,
    alpha: float | Symbol = 1,
    shape: _Shape = None,
    dtype: _DType = None,
    **kwargs: object,
) -> Symbol:
    """Counts with mean `mu` and variance `mu + alpha * mu**2`."""
    return _draw("generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, kwargs)


def randint(
    low: int, high: int, shape: _Shape = None, dtype: _DType = None, **kwargs: object
) -> Symbol:
    """Integers from `low` up to but excluding `high`, equally likely; int32 by default."""
    return _draw("randint", {"low": low, "high": high}, shape, dtype, kwargs)


def multinomial(
    data: Symbol,
    shape: _Shape = None,
    get_prob: bool = True,
    dtype: _DType = "int32",
    **kwargs: object,
) -> Symbol:
    """Indices drawn by the probabilities on the last axis, and their logarithms if `get_prob`.

    As in MXNet, `get_prob` is true by default here, and false in `nd`.
    """
    kwargs |= {"shape": shape, "get_prob": get_prob, "dtype": dtype}
    return _symbol.apply("_sample_multinomial", data, **kwargs)


__getattr__ = _namespaces.mirror(globals(), _arrays, "_random_")
