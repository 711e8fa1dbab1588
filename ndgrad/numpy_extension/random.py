"""`mx.npx.random`. See `mx.np.random` for how parameters and shapes go together."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ndgrad import ndarray as nd
from ndgrad import random
from ndgrad.core.context import Context
from ndgrad.core.dtypes import Shape
from ndgrad.numpy import ndarray, shape
from ndgrad.numpy.draws import Draws, Size
from ndgrad.numpy.operands import ArrayLike, DTypeLike, named, sizes_of
from ndgrad.numpy.random import normal, uniform

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


def seed(seed: int, ctx: Context | Literal["all"] = "all") -> None:
    """`mx.random.seed`: seed the generator of one device, or those of all."""
    random.seed(seed, ctx)


@named
def bernoulli(
    prob: ArrayLike | None = None,
    logit: ArrayLike | None = None,
    size: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """1 with the probability `prob`, or `sigmoid(logit)`, and else 0."""
    if (prob is None) == (logit is None):
        raise ValueError("needs either prob or logit")
    draws = Draws(size, dtype, ctx, out, logit if prob is None else prob)
    chance = nd.sigmoid(draws.parameters[0]) if prob is None else draws.parameters[0]
    draws.require((chance >= 0) & (chance <= 1), "probabilities from 0 to 1")
    return draws.result(draws.uniform() < chance)


def _batched(batch_shape: Size, first: ArrayLike, second: ArrayLike) -> Shape:
    return sizes_of(() if batch_shape is None else batch_shape) + np.broadcast_shapes(
        shape(first), shape(second)
    )


@named
def uniform_n(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    batch_shape: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """`np.random.uniform`, with the axes `batch_shape` before those of the parameters."""
    return uniform(low, high, _batched(batch_shape, low, high), dtype, ctx)


@named
def normal_n(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    batch_shape: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """`np.random.normal`, with the axes `batch_shape` before those of the parameters."""
    return normal(loc, scale, _batched(batch_shape, loc, scale), dtype, ctx)
