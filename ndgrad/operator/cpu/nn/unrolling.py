"""All time steps of an LSTM or GRU layer in one call, in float32.

Examples do not depend on each other, so each thread takes some of them through the whole sequence
and never waits for another. The state's weights are packed once, where BLAS would at every step.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.core.threads import get_num_threads
from ndgrad.operator.cpu.kernels.matmul import PANEL, flattened, pack, times_panels
from ndgrad.operator.cpu.nn.cells import backward_kernel, forward_kernel
from ndgrad.operator.cpu.runtime.compiling import helper, named_after, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.emitting import looped, places
from ndgrad.operator.cpu.vector.tiles import ROWS
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.nn.cells import Buffers
from ndgrad.operator.nn.unrolling import STEPS_TO_REARRANGE, History, Weights
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, tuned

_LEAST_BATCH = 4
_MOST_WEIGHTS = 1 << 21  # beyond this, it is better that threads share out the weights, as in BLAS
_LINE = 16  # float32s in a cache line


@helper
def _product(a: Buffer, first: int, panels: Buffer, out: Buffer, top: int, height: int) -> None:
    """Rows of `out` from `top` are those of `a` from `first`, times the matrix in `panels`.

    All rows use a panel while it is in the cache.
    """
    depth, width = a.shape[-1], out.shape[-1]
    for j in range(0, width, PANEL):
        for i in range(0, height, ROWS):
            left, target = (
                ((first + i) * depth, depth, 1),
                ((top + i) * width + j, width, np.bool_(False)),
            )
            shape = min(ROWS, height - i), min(PANEL, width - j), depth
            times_panels(a, left, panels, j * depth, out, target, out[:0], shape)


@row_kernel
def _pack(start: int, stop: int, b: Buffer, layout: Shape, panels: Buffer) -> None:
    depth, width, pitch, step = layout
    left, right = start * PANEL, min(stop * PANEL, width)
    pack(b, left * step, pitch, step, depth, right - left, panels[left * depth :])


def _packed(b: Buffer) -> Buffer:
    count = -(-b.shape[1] // PANEL)
    spare = np.empty(count * len(b) * PANEL + _LINE, np.float32)
    panels = spare[-spare.ctypes.data // spare.itemsize % _LINE :]  # on a cache line
    entries, pitch, step = flattened(b)
    parallel_for(_pack, count, b.size, entries, (*b.shape, pitch, step), panels)
    return panels


@functools.cache
def _forward(mode: str) -> Kernel:
    step = forward_kernel(mode)

    @row_kernel
    @named_after(step.__qualname__)
    def forward(
        start: int,
        stop: int,
        share: int,
        gates: Buffer,
        states: Buffers,
        panels: Buffer,
        bias: Buffer,
        spare: Buffer,
    ) -> None:
        batch, top = len(spare), start * share
        rows, recurrent = min(stop * share, batch) - top, spare[top:]
        for t in range(len(gates)):
            _product(states[0], t * batch + top, panels, spare, top, rows)
            step(t * batch + top, rows, batch, gates, recurrent, bias, states)

    return forward


_add = looped(trace(lambda xp, a, b: a + b, 2))


@functools.cache
def _backward(mode: str) -> Kernel:
    step, is_gru = backward_kernel(mode), mode == "gru"

    @row_kernel
    @named_after(step.__qualname__)
    def backward(
        start: int,
        stop: int,
        share: int,
        gates: Buffers,
        states: Buffers,
        heads: Buffers,
        dy: Buffer,
        panels: Buffer,
    ) -> None:
        (batch, n), top = heads[0].shape, start * share
        rows, dh = min(stop * share, batch) - top, places(heads[0], top * n)
        for t in range(len(dy) - 1, -1, -1):
            first = t * batch + top
            _add(rows * n, dh + places(dy, first * n), (), dh)
            step(first, rows, batch, top, n, gates, states, heads)
            _product(gates[2], first, panels, heads[0], top, rows)
            if is_gru:
                _add(rows * n, places(heads, top * n), (), dh)

    return backward


def _suits(gates: Buffer, w: Weights, live: Buffer | None, mode: str, clip: Any) -> bool:
    plain = mode in ("lstm", "gru") and w.projection is None and live is None and clip is None
    repays = len(gates) >= STEPS_TO_REARRANGE and gates.shape[1] >= _LEAST_BATCH
    return plain and repays and gates.dtype == FLOAT32 and w.state.size <= _MOST_WEIGHTS


def _share_examples(loop: Kernel, gates: Buffer, *args: Buffer | tuple[Buffer, ...]) -> None:
    """One range for each thread, since each range reads all the weights at every step."""
    batch = gates.shape[1]
    share = -(-batch // (get_num_threads() * ROWS)) * ROWS
    parallel_for(loop, -(-batch // share), 8 * gates.size, share, *args)


@tuned
def recur(xp: Xp, gates: Buffer, h: Buffer, c: Buffer, wide: Buffer, w: Weights, *rest: Any) -> Any:
    if not _suits(gates, w, *rest):
        return DECLINED
    spare = np.empty_like(gates[0])
    return _share_examples(
        _forward(rest[1]), gates, gates, (h, c, h, c), _packed(w.state.T), w.bias, spare
    )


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
    clip: Any,
) -> Any:
    _, gates, h, c, _ = history
    if not _suits(gates, w, live, mode, clip):
        return DECLINED
    d_gates = np.empty_like(gates)
    d_recurrent = np.empty_like(gates) if mode == "gru" else d_gates
    arrays = (gates, d_gates, d_recurrent), (h, c, c), (dh, dc), dy
    _share_examples(_backward(mode), gates, *arrays, _packed(w.state))
    return d_gates, d_recurrent, None, dh, dc
