"""Dropout."""

from __future__ import annotations

import numpy as np

from ndgrad.core import tape
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import Axis, as_axes, as_fraction, one_of, reduced_shape
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.plan import Effect
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["Dropout"]


@public("Dropout")
def Dropout(
    data: Array[A],
    p: float = 0.5,
    mode: str = "training",
    axes: Axis = (),
    cudnn_off: bool | None = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Set each element to zero with probability `p`, and divide the others by `1 - p`.

    Storage types: dense only. For a sparse `x`, use `x.with_values(Dropout(x.values()))`.

    Args:
        data: Floats of any shape.
        p: The probability of dropping an element, from 0 to 1.
        mode: With "training", the result is a plain copy outside training, which is outside
            `autograd.record()` or `autograd.train_mode()`. With "always", elements are dropped
            there too.
        axes: The axes along which one draw is shared. For example, `(2, 3)` drops whole channels of
            NCHW images.
        cudnn_off: Accepted for compatibility; it has no effect.

    Returns:
        An array with the shape and dtype of `data`.

    Examples:
        >>> mx.nd.Dropout(mx.nd.ones(3), p=0.9).asnumpy()
        array([1., 1., 1.], dtype=float32)
    """
    return _dropout(data, params=(p, mode, axes, tape.mode.training), out=out)


def boost(p: float) -> float:
    """The factor on the survivors that leaves the expectation as it was."""
    return 1 / (1 - p) if p < 1 else 0.0


@tunable(cpu="nn.dropout")
def drop(xp: Xp, x: Buffer, p: float, draws: Shape) -> tuple[Buffer, Buffer]:
    """The result, and the boolean mask of the survivors, whose shape is `draws`."""
    kept = backend_of(xp).generator.random(draws, dtype=np.float32) >= p
    return keep(xp, x, kept, p, None), kept


@tunable(cpu="nn.dropout")
def keep(xp: Xp, x: Buffer, kept: Buffer, p: float, out: Buffer | None) -> Buffer:
    return xp.where(kept, x * boost(p), 0)


@builtin("Dropout", like_input, effects=Effect.RANDOM | Effect.READS_MODE, dtypes="float")
def _dropout(xp: Xp, x: Buffer, p: float, draws: Shape) -> Buffer | Kept:
    return Kept(*drop(xp, x, p, draws)) if p else x


@_dropout.check
def _check(x: Shaped, p: float, mode: str, axes: Axis, training: bool) -> tuple[float, Shape]:
    one_of(mode, ("training", "always"), "mode")
    p, shared = as_fraction(p, "p"), () if axes in (None, (), []) else as_axes(axes, x.ndim)
    return p if training or mode == "always" else 0.0, reduced_shape(x.shape, shared)


@_dropout.backward(saves=(CHOICE,))
def _backward_dropout(
    xp: Xp, wrt: Wanted, dy: Buffer, kept: Buffer, p: float, draws: Shape
) -> Buffer:
    return keep(xp, dy, kept, p, wrt[0].out) if p else dy
