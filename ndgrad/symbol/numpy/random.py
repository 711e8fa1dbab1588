"""`mx.np.random` on symbols."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from ndgrad.core.context import Context
from ndgrad.numpy import random
from ndgrad.numpy.operands import DTypeLike
from ndgrad.symbol.numpy.nodes import Operand, _Symbol, described, mirror, node
from ndgrad.symbol.symbol import Symbol


def drawing(eager: Callable[..., object], operator: str | None = None) -> Callable[..., _Symbol]:
    """The function for a random operator, whose parameters are numbers or else inputs."""
    signature, operator = inspect.signature(eager), operator or f"_npi_{eager.__name__}"

    def function(*args: object, **kwargs: object) -> _Symbol:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = {"size" if key == "batch_shape" else key: x for key, x in bound.arguments.items()}
        inputs = [x for x in given.values() if isinstance(x, Symbol)]
        numbers = {key: None if isinstance(x, Symbol) else x for key, x in given.items()}
        if "logit" in given:
            numbers["is_logit"] = given["logit"] is not None
        return node(operator, *inputs, **numbers)

    function.__signature__ = signature  # type: ignore[attr-defined]
    module = eager.__module__.replace("ndgrad.", "ndgrad.symbol.")
    return described(function, eager.__name__, module, eager)


uniform, normal = drawing(random.uniform), drawing(random.normal)
logistic, gumbel = drawing(random.logistic), drawing(random.gumbel)
exponential, rayleigh = drawing(random.exponential), drawing(random.rayleigh)
weibull, pareto = drawing(random.weibull), drawing(random.pareto)
gamma, power = drawing(random.gamma), drawing(random.power, "_npi_powerd")


def rand(*size: int, **options: object) -> _Symbol:
    return uniform(0, 1, size, **options)


def randn(*size: int, **options: object) -> _Symbol:
    return normal(0, 1, size, **options)


def lognormal(
    mean: Operand = 0.0, sigma: Operand = 1.0, size: random.Size = None, **options: object
) -> _Symbol:
    return node("_npi_exp", normal(mean, sigma, size, **options))


def chisquare(df: Operand, size: random.Size = None, **options: object) -> _Symbol:
    return gamma(df / 2, 2.0, size, **options)


def beta(a: Operand, b: Operand, size: random.Size = None, **options: object) -> _Symbol:
    first, second = (gamma(shape, 1.0, size, **options) for shape in (a, b))
    return first / (first + second)


def randint(
    low: int,
    high: int | None = None,
    size: random.Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> _Symbol:
    low, high = (0, low) if high is None else (low, high)
    options = {"shape": 1 if size in (None, ()) else size, "dtype": dtype or "int64", "ctx": ctx}
    drawn = node("_random_randint", low=low, high=high, **options)
    return drawn.reshape(()) if size in (None, ()) else drawn


__getattr__ = mirror(globals(), random)
