"""Drawing classes from a log-uniform (Zipfian) distribution, as a sampled softmax does.

Class `k` of `n` has the probability `log((k + 2) / (k + 1)) / log(n + 1)`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import FLOAT64, INT64, Shape, ShapeLike, as_shape
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_int
from ndgrad.operator.builtin import builtin
from ndgrad.operator.conversion import on_device
from ndgrad.operator.dispatch import Out
from ndgrad.operator.plan import Effect, Inferred, Typed
from ndgrad.operator.registry import public

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray


def _draws(xp: Xp, count: int, classes: int) -> Buffer:
    uniform = backend_of(xp).generator.random(count)
    return xp.minimum(xp.expm1(uniform * math.log1p(classes)).astype(np.int64), classes - 1)


@public("rand_zipfian", "_contrib_rand_zipfian")
def rand_zipfian(
    true_classes: Array[A], num_sampled: int, range_max: int, ctx: Context | None = None
) -> list[A]:
    """Draw classes from a log-uniform (Zipfian) distribution, for a sampled softmax.

    The draws are with replacement. Class `k` has the probability
    `log((k + 2) / (k + 1)) / log(range_max + 1)`, so the classes should be numbered from the most
    frequent to the least.

    Storage types: dense only.

    Args:
        true_classes: The class numbers of the targets, of any shape.
        num_sampled: The number of draws.
        range_max: The number of classes.
        ctx: The device of the results; that of `true_classes` if left out.

    Returns:
        A list of the int64 classes drawn, of shape `(num_sampled,)`, the expected count of each of
        `true_classes` among the draws, and that of each class drawn. The counts are float64.
    """
    true_classes = true_classes if ctx is None else on_device(true_classes, as_context(ctx))
    return _zipfian.call_list(true_classes, params=(num_sampled, range_max))


def _zipfian_types(true: Shaped, count: int, classes: int) -> list[Inferred]:
    return [Typed((count,), INT64), Typed(true.shape, FLOAT64), Typed((count,), FLOAT64)]


@builtin("rand_zipfian", _zipfian_types, effects=Effect.RANDOM, flat=True)
def _zipfian(xp: Xp, true: Buffer, count: int, classes: int) -> list[Buffer]:
    drawn, scale = _draws(xp, count, classes), count / math.log1p(classes)
    return [drawn, *(xp.log1p(1 / (x.astype(np.float64) + 1)) * scale for x in (true, drawn))]


@_zipfian.check
def _check_zipfian(true: Shaped, num_sampled: int, range_max: int) -> tuple[int, int]:
    return as_int(num_sampled, "num_sampled", least=1), as_int(range_max, "range_max", least=1)


@public("sample_unique_zipfian")
def _sample_unique_zipfian(
    range_max: int, shape: ShapeLike, out: Out[NDArray] = None, name: str | None = None
) -> list[NDArray]:
    """A matrix of `shape` in which no row repeats a class, and the draws that each row took."""
    return _unique.create(None, (range_max, shape), out)  # type: ignore[return-value]


@builtin(
    "sample_unique_zipfian",
    lambda classes, shape: [Typed(shape, INT64), Typed(shape[:1], INT64)],
    effects=Effect.RANDOM,
    flat=True,
)
def _unique(xp: Xp, classes: int, shape: Shape) -> list[Buffer]:
    samples, tries, count = xp.zeros(shape, np.int64), xp.zeros(shape[0], np.int64), shape[1]
    for row in range(shape[0] if count else 0):
        drawn = _draws(xp, 2 * count, classes)
        while len(firsts := xp.unique(drawn, return_index=True)[1]) < count:
            drawn = xp.concatenate([drawn, _draws(xp, len(drawn), classes)])
        firsts = xp.sort(firsts)[:count]
        samples[row], tries[row] = drawn[firsts], firsts[-1] + 1
    return [samples, tries]


@_unique.check
def _check_unique(range_max: int, shape: ShapeLike) -> tuple[int, Shape]:
    classes, shape = as_int(range_max, "range_max", least=1), as_shape(shape)
    if len(shape) != 2 or shape[1] > classes:
        raise ValueError(f"shape must be (rows, at most {classes} classes), not {shape}")
    return classes, shape
