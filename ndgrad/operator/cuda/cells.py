"""The launches of `cells.cu`, into which each recurrent cell's formulas are printed."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.formula import printed
from ndgrad.operator.cuda.launch import kernel
from ndgrad.operator.cuda.matmul import Gemm
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.nn.cells import CELLS, Buffers, Clip
from ndgrad.operator.nn.unrolling import History, Weights
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned


@functools.cache
def macros(mode: str, clip: Clip | None) -> dict[str, object]:
    """What makes `cells.cu` run this cell."""
    count, forward, backward = CELLS[mode]

    def code(formula: Kernel, inputs: int) -> str | None:
        return printed(trace(formula, inputs), [f"v[{k}]" for k in range(inputs)])

    return {
        "GATES": count,
        "FORMULA": code(
            lambda xp, h, c, *sums: forward(xp, sums[:count], sums[count:], h, c, clip),
            2 + 2 * count,
        ),
        "GRADIENT": code(lambda xp, *v: backward(xp, v[5:], *v[:5], clip), 5 + count),
    }


def _at_time(
    xp: Xp, name: str, mode: str, clip: Clip | None, gates: Buffer, *arrays: Buffer | None
) -> Callable[[int], None]:
    batch, width = gates.shape[-2], gates.shape[-1] // CELLS[mode].gates
    run = kernel(xp, "cells.cu", name, gates.dtype, **macros(mode, clip))
    given = (x if x is not None and x.size else None for x in arrays)
    return run.for_each(batch * width, batch * width, width, gates, *given)


def _if_read(h: Buffer, mode: str) -> Buffer | None:
    return h if mode == "gru" else None  # a projected `h` is narrower than the other states


@tuned
def step(
    xp: Xp,
    mode: str,
    gates: Buffer,
    recurrent: Buffer,
    bias: Buffer,
    states: Buffers,
    clip: Clip | None,
) -> None:
    h, *others = states
    _at_time(xp, "step", mode, clip, gates, recurrent, bias, _if_read(h, mode), *others)(0)


@tuned
def step_gradient(
    xp: Xp,
    mode: str,
    gates: Buffer,
    known: Buffers,
    d_gates: Buffer,
    d_recurrent: Buffer,
    clip: Clip | None,
) -> None:
    h, c, c_after, dh, dc = known
    args = _if_read(h, mode), c, c_after, None, dh, dc, d_gates, d_recurrent
    _at_time(xp, "step_gradient", mode, clip, gates, *args)(0)


# The loops over time are bound by the host, so the usual case prepares its two launches once.


@tuned
def recur(
    xp: Xp,
    gates: Buffer,
    h: Buffer,
    c: Buffer,
    wide: Buffer,
    w: Weights,
    live: Buffer | None,
    mode: str,
    clip: Clip | None,
) -> Declined | None:
    if live is not None or w.projection is not None:
        return DECLINED
    recurrent = xp.empty(gates.shape[1:], gates.dtype)
    multiply = Gemm(xp, h, w.state.T, recurrent)
    advance = _at_time(xp, "step", mode, clip, gates, recurrent, w.bias, h, c, wide, c[1:])
    for t in range(len(gates)):
        multiply(t)
        advance(t)
    return None


@tuned
def recur_gradient(
    xp: Xp,
    dy: Buffer,
    dh: Buffer,
    dc: Buffer,
    history: History,
    w: Weights,
    live: Buffer | None,
    mode: str,
    clip: Clip | None,
) -> tuple[Buffer, Buffer, Buffer, Buffer, Buffer] | Declined:
    if live is not None or w.projection is not None:
        return DECLINED
    _, gates, h, c, _ = history
    is_gru, d_gates = mode == "gru", xp.empty_like(gates)
    d_recurrent = xp.empty_like(gates) if is_gru else d_gates
    # What passes through a GRU's update gate goes into `dh`, and the product adds to it.
    args = h, c, c[1:], dy, dh, dh if is_gru else dc, d_gates, d_recurrent
    retreat = _at_time(xp, "step_gradient", mode, clip, gates, *args)
    multiply = Gemm(xp, d_recurrent, w.state, dh, add=is_gru)
    for t in reversed(range(len(gates))):
        retreat(t)
        multiply(t)
    return d_gates, d_recurrent, dy, dh, dc
