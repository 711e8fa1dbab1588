"""Seeding and sampling."""

from __future__ import annotations

from typing import Literal

from ndgrad.core.backend import seed_all
from ndgrad.core.context import Context, as_context
from ndgrad.core.errors import naming
from ndgrad.ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)
from ndgrad.operator.arguments import as_int

__all__ = [
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
]


def seed(seed_state: int, ctx: Context | Literal["all"] = "all") -> None:
    """Restart the random numbers of one device, or of all, each with a stream of its own.

    All CPU contexts share one stream. NumPy's global generator is left alone.

    >>> mx.random.seed(7); first = mx.random.uniform().asscalar()
    >>> mx.random.seed(7); bool(mx.random.uniform().asscalar() == first)
    True
    """
    with naming("seed"):
        state = as_int(seed_state, "seed_state") % 2**64
        if ctx == "all":
            seed_all(state)
        else:
            as_context(ctx)._backend.seed(state)
