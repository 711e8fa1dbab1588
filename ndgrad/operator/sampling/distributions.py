"""The distributions: what their parameters may be, and how to draw from them.

A draw uses only what NumPy's and CuPy's generators share. Its parameters are numbers, or float64
arrays that broadcast to the result's shape.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import FLOAT32, FLOAT64, DType, Shape, ShapeLike, as_dtype, as_shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Storage
from ndgrad.operator.arguments import as_float
from ndgrad.operator.builtin import Builtin, like_input
from ndgrad.operator.plan import Effect, Typed


def _float_dtype(dtype: DTypeLike | None) -> DType:
    chosen = as_dtype(dtype)
    if chosen.kind != "f":
        raise TypeError(f"dtype must be a floating-point type, not {chosen}")
    return chosen


def draws_shape(shape: ShapeLike | None) -> Shape:
    """The axes that several draws add to their parameters' shape: none for None or `()`."""
    return (
        () if shape is None or (isinstance(shape, (tuple, list)) and not shape) else as_shape(shape)
    )


def _sampled_type(arrays: list[Shaped], shape: Shape, dtype: DType) -> Typed:
    return Typed(arrays[0].shape + shape, dtype)


class Distribution:
    """The three operators that call `draw(xp, shape, dtype, *parameters)`.

    `random` takes numbers, `like` takes numbers and an array to imitate, and `sample` takes arrays.
    """

    def __init__(self, draw: Callable[..., Buffer], rule: str, holds: Callable[..., Any]) -> None:
        self._draw, self._rule, self._holds = draw, rule, holds
        self._names = list(inspect.signature(holds).parameters)
        name = draw.__name__
        names = "shape", "dtype", *self._names
        drawing = functools.partial(Builtin, flat=True, effects=Effect.RANDOM)
        self.random = drawing(
            f"random_{name}", self._random, lambda *args: Typed(*args[:2]), attributes=names
        )
        self.random.check(self._check_random)
        self.like = drawing(f"random_{name}_like", self._like, like_input, attributes=names[2:])
        self.like.check(self._check_like)
        self.like.route("sparse", gives="default")(self._like)
        self.sample = drawing(
            f"sample_{name}", self._sample, _sampled_type, dtypes="any", variadic=True
        )
        self.sample.check(self._check_sample)

    def _numbers(self, given: tuple[float | str | Shape | None, ...]) -> list[float]:
        values = [as_float(value, name) for value, name in zip(given, self._names, strict=True)]
        if not (all(map(math.isfinite, values)) and self._holds(*values)):
            raise ValueError(f"needs finite parameters with {self._rule}, not {given}")
        return values

    def _random(self, xp: Xp, shape: Shape, dtype: DType, *parameters: Buffer | float) -> Buffer:
        if 0 in shape:
            return xp.zeros(shape, dtype)
        return self._draw(xp, shape, dtype, *parameters).astype(dtype, copy=False)

    def _check_random(
        self, shape: ShapeLike | None, dtype: DTypeLike | None, *given: float | str | Shape | None
    ) -> tuple[DType | float | Shape, ...]:
        return draws_shape(shape) or (1,), _float_dtype(dtype), *self._numbers(given)

    def _like(self, xp: Xp, x: Storage, *parameters: float) -> Buffer:
        return self._random(xp, x.shape, x.dtype, *parameters)

    def _check_like(self, x: Shaped, *given: float | str | Shape | None) -> list[float]:
        _float_dtype(x.dtype)
        return self._numbers(given)

    def _sample(self, xp: Xp, arrays: list[Buffer], shape: Shape, dtype: DType) -> Buffer:
        leading = arrays[0].shape
        parameters = [x.astype(FLOAT64).reshape(leading + (1,) * len(shape)) for x in arrays]
        valid = self._holds(*parameters)
        for parameter in parameters:
            valid &= xp.isfinite(parameter)
        if not valid.all().item():
            raise ValueError(f"needs finite parameters with {self._rule}")
        return self._random(xp, leading + shape, dtype, *parameters)

    def _check_sample(
        self, arrays: list[Shaped], shape: ShapeLike | None, dtype: DTypeLike | None
    ) -> tuple[Shape, DType]:
        if any(x.shape != arrays[0].shape for x in arrays):
            raise ValueError("the parameters must have one shape")
        return draws_shape(shape), _float_dtype(dtype)


def _distribution(
    rule: str, holds: Callable[..., Any]
) -> Callable[[Callable[..., Buffer]], Distribution]:
    return lambda draw: Distribution(draw, rule, holds)


def _drawn(xp: Xp, method: str, shape: Shape, dtype: DType) -> Buffer:
    drawn = FLOAT64 if dtype == FLOAT64 else FLOAT32  # no generator draws float16
    out = allocator.empty(shape, drawn) if xp is np else None
    return getattr(backend_of(xp).generator, method)(shape, dtype=drawn, out=out)  # type: ignore[no-any-return]


@_distribution("low <= high", lambda low, high: low <= high)
def uniform(
    xp: Xp, shape: Shape, dtype: DType, low: Buffer | float, high: Buffer | float
) -> Buffer:
    values = _drawn(xp, "random", shape, dtype)
    values *= high / 2 - low / 2  # in halves, because the whole span may overflow
    values += low / 2
    values *= 2
    # Rounding may reach `high`, which is excluded.
    top: Buffer | float
    if isinstance(high, float):
        top = float(np.nextafter(dtype.type(high), dtype.type(low)))
    else:
        top = xp.nextafter(high.astype(dtype), low.astype(dtype))  # type: ignore[union-attr]
    return xp.minimum(values, top, out=values)


@_distribution("scale >= 0", lambda loc, scale: scale >= 0)
def normal(
    xp: Xp, shape: Shape, dtype: DType, loc: Buffer | float, scale: Buffer | float
) -> Buffer:
    values = _drawn(xp, "standard_normal", shape, dtype)
    values *= scale
    values += loc
    return values


@_distribution("lam > 0 (the scale is 1 / lam)", lambda lam: lam > 0)
def exponential(xp: Xp, shape: Shape, dtype: DType, lam: Buffer | float) -> Buffer:
    values = _drawn(xp, "standard_exponential", shape, dtype)
    values /= lam
    return values


def _gamma(xp: Xp, shape: Shape, alpha: Buffer | float, beta: Buffer | float) -> Buffer:
    return backend_of(xp).generator.standard_gamma(alpha, shape) * beta


@_distribution("alpha > 0 and beta > 0", lambda alpha, beta: (alpha > 0) & (beta > 0))
def gamma(
    xp: Xp, shape: Shape, dtype: DType, alpha: Buffer | float, beta: Buffer | float
) -> Buffer:
    return _gamma(xp, shape, alpha, beta)


@_distribution("lam >= 0", lambda lam: lam >= 0)
def poisson(xp: Xp, shape: Shape, dtype: DType, lam: Buffer | float) -> Buffer:
    return backend_of(xp).generator.poisson(lam, shape)


@_distribution("k > 0 and 0 < p <= 1", lambda k, p: (k > 0) & (p > 0) & (p <= 1))
def negative_binomial(
    xp: Xp, shape: Shape, dtype: DType, k: Buffer | float, p: Buffer | float
) -> Buffer:
    return backend_of(xp).generator.poisson(_gamma(xp, shape, k, (1 - p) / p), shape)


@_distribution("mu >= 0 and alpha >= 0", lambda mu, alpha: (mu >= 0) & (alpha >= 0))
def generalized_negative_binomial(
    xp: Xp, shape: Shape, dtype: DType, mu: Buffer | float, alpha: Buffer | float
) -> Buffer:
    # Where alpha is zero, the rate does not vary.
    fixed = alpha == 0
    rates = _gamma(xp, shape, 1 / (alpha + fixed), alpha * mu) + mu * fixed
    return backend_of(xp).generator.poisson(rates, shape)
