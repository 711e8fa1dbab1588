"""All time steps of an LSTM or GRU layer in one call, in float32.

Examples do not depend on each other, so each thread takes some of them through the whole sequence
and never waits for another. The state's weights are packed once, where BLAS would at every step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.threads import get_num_threads
from ndgrad.operator.cpu.kernels.matmul import PANEL, flattened, pack, times_panels
from ndgrad.operator.cpu.nn.cells import gru, gru_gradient, lstm, lstm_gradient
from ndgrad.operator.cpu.runtime.compiling import helper, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import LANES, load, store
from ndgrad.operator.cpu.vector.tiles import ROWS
from ndgrad.operator.nn.unrolling import STEPS_TO_REARRANGE, History, Weights
from ndgrad.operator.tiers import tuned

_ZERO = np.float32(0)
_LEAST_BATCH = 4
_MOST_WEIGHTS = 1 << 21  # beyond this, it is better that threads share out the weights, as in BLAS
_LINE = 16  # float32s in a cache line


@row_kernel
def _product(a: Any, panels: Any, out: Any) -> None:
    """`out = a @ b`, where `panels` holds `b`. All rows use a panel while it is in the cache."""
    (height, depth), width = a.shape, out.shape[1]
    for j in range(0, width, PANEL):
        for i in range(0, height, ROWS):
            left, target = (i * depth, depth, 1), (i * width + j, width, np.bool_(False))
            shape = min(ROWS, height - i), min(PANEL, width - j), depth
            times_panels(a, left, panels, j * depth, out, target, out[:0], shape)


@row_kernel
def _pack(start: int, stop: int, b: Any, layout: Any, panels: Any) -> None:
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


@row_kernel
def _forward(
    start: int,
    stop: int,
    share: int,
    gates: Any,
    h: Any,
    c: Any,
    panels: Any,
    bias: Any,
    spare: Any,
) -> None:
    own = slice(start * share, stop * share)
    step_is_lstm, recurrent = gates.shape[2] == 4 * h.shape[2], spare[own]
    for t in range(len(gates)):
        _product(h[t][own], panels, recurrent)
        arrays = gates[t][own], recurrent, bias, h[t][own], c[t][own], h[t + 1][own], c[t + 1][own]
        lstm(*arrays) if step_is_lstm else gru(*arrays)


@helper
def _add(total: Any, terms: Any) -> None:
    for at in range(0, total.size, LANES):
        both = load(total, at, total.size, _ZERO) + load(terms, at, total.size, _ZERO)
        store(total, at, total.size, both)


@row_kernel
def _backward(start: int, stop: int, share: int, saved: Any, panels: Any, gradients: Any) -> None:
    (gates, h, c), (dy, d_gates, d_recurrent, dh, dc) = saved, gradients
    own = slice(start * share, stop * share)
    step_is_lstm, dh, dc = gates.shape[2] == 4 * h.shape[2], dh[own], dc[own]
    for t in range(len(gates) - 1, -1, -1):
        _add(dh, dy[t][own])
        known = gates[t][own], h[t][own], c[t][own], c[t + 1][own], dh
        arrays = known + (dc, d_gates[t][own], d_recurrent[t][own])  # noqa: RUF005 (for Numba)
        lstm_gradient(*arrays) if step_is_lstm else gru_gradient(*arrays)
        _product(d_recurrent[t][own], panels, dh)
        if not step_is_lstm:
            _add(dh, dc)


def _suits(gates: Buffer, w: Weights, live: Any, mode: str, clip: Any) -> bool:
    plain = mode in ("lstm", "gru") and w.projection is None and live is None and clip is None
    repays = len(gates) >= STEPS_TO_REARRANGE and gates.shape[1] >= _LEAST_BATCH
    return plain and repays and gates.dtype == FLOAT32 and w.state.size <= _MOST_WEIGHTS


def _share_examples(loop: Any, gates: Buffer, *args: Any) -> None:
    """One range for each thread, since each range reads all the weights at every step."""
    batch = gates.shape[1]
    share = -(-batch // (get_num_threads() * ROWS)) * ROWS
    parallel_for(loop, -(-batch // share), 8 * gates.size, share, *args)


@tuned
def recur(xp: Xp, gates: Buffer, h: Buffer, c: Buffer, wide: Buffer, w: Weights, *rest: Any) -> Any:
    if not _suits(gates, w, *rest):
        return NotImplemented
    spare = np.empty_like(gates[0])
    return _share_examples(_forward, gates, gates, h, c, _packed(w.state.T), w.bias, spare)


@tuned
def recur_gradient(
    xp: Xp,
    dy: Buffer,
    dh: Buffer,
    dc: Buffer,
    history: History,
    w: Weights,
    live: Any,
    mode: str,
    clip: Any,
) -> Any:
    _, gates, h, c, _ = history
    if not _suits(gates, w, live, mode, clip):
        return NotImplemented
    d_gates = np.empty_like(gates)
    d_recurrent = np.empty_like(gates) if mode == "gru" else d_gates
    gradients = dy, d_gates, d_recurrent, dh, dc
    _share_examples(_backward, gates, (gates, h, c), _packed(w.state), gradients)
    return d_gates, d_recurrent, None, dh, dc
