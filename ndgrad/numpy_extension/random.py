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
    """Seed the generators behind `mx.np.random`, `mx.npx.random` and `mx.nd.random`.

    Args:
        seed: An integer. The same one gives the same draws again.
        ctx: The device whose generator is seeded, or "all".
    """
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
    """Draw 1 with some probability, and else 0. No gradient passes through it.

    Args:
        prob: The probability, as a number or an array.
        logit: Instead of `prob`, its log-odds: `prob = sigmoid(logit)`.
        size: The shape of the result, to which the parameters must broadcast. By default it is
            theirs, and numbers give an array with no axes.
        dtype: The dtype of the result: by default that of float parameters, or else float32.
        ctx: The device; by default that of a parameter, or else the current one.
    """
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
    """Draw a batch of values from `low` up to `high`, for each pair of them. Gradients reach both.

    Args:
        low: The lower end, as a number or an array.
        high: The upper end, which broadcasts against `low`.
        batch_shape: The axes that come first in the result, before those of the parameters.
        dtype: The dtype of the result: by default that of float parameters, or else float32.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    return uniform(low, high, _batched(batch_shape, low, high), dtype, ctx)


@named
def normal_n(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    batch_shape: Size = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """Draw a batch of normal values for each mean and standard deviation. Gradients reach both.

    Args:
        loc: The mean, as a number or an array.
        scale: The standard deviation, which broadcasts against `loc`.
        batch_shape: The axes that come first in the result, before those of the parameters.
        dtype: The dtype of the result: by default that of float parameters, or else float32.
        ctx: The device; by default that of a parameter, or else the current one.
    """
    return normal(loc, scale, _batched(batch_shape, loc, scale), dtype, ctx)
