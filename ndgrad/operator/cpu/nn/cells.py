"""An LSTM or GRU step in one call, in float32. NumPy serves float64.

Each loop touches few rows, so that the compiler can rule out overlaps and vectorise it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.operator.cpu.runtime.compiling import helper, row_kernel
from ndgrad.operator.cpu.vector.functions import sigmoid32, tanh32

_ONE = np.float32(1)


@helper
def _through_sigmoid(a: Any, b: Any, gate: Any, out: Any) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i] * gate[i] * (_ONE - gate[i])


@helper
def _through_tanh(a: Any, b: Any, gate: Any, out: Any) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i] * (_ONE - gate[i] * gate[i])


@helper
def _sigmoid(values: Any) -> None:
    for i in range(len(values)):
        values[i] = sigmoid32(values[i])


@helper
def _tanh(values: Any) -> None:
    for i in range(len(values)):
        values[i] = tanh32(values[i])


@helper
def _add(total: Any, state: Any, first_bias: Any, second_bias: Any) -> None:
    for i in range(len(total)):
        total[i] += state[i] + (first_bias[i] + second_bias[i])


@row_kernel
def lstm(
    gates: Any, recurrent: Any, bias: Any, h_before: Any, c_before: Any, h: Any, c: Any
) -> None:
    n = c.shape[1]
    for row in range(len(gates)):
        g, before, cell, out = gates[row], c_before[row], c[row], h[row]
        enter, forget, candidate, show = g[:n], g[n : 2 * n], g[2 * n : 3 * n], g[3 * n :]
        _add(g, recurrent[row], bias[0], bias[1])
        _sigmoid(g[: 2 * n])
        _tanh(candidate)
        _sigmoid(show)
        for i in range(n):
            cell[i] = forget[i] * before[i] + enter[i] * candidate[i]
        for i in range(n):
            out[i] = show[i] * tanh32(cell[i])


@row_kernel
def lstm_gradient(
    gates: Any, h_before: Any, c_before: Any, c: Any, dh: Any, dc: Any, d_gates: Any, _: Any
) -> None:
    n = c.shape[1]
    for row in range(len(gates)):
        g, d, cell, head, total = gates[row], d_gates[row], c[row], dh[row], dc[row]
        enter, forget, candidate, show = g[:n], g[n : 2 * n], g[2 * n : 3 * n], g[3 * n :]
        squashed = d[:n]  # as scratch space, until its own turn
        for i in range(n):
            squashed[i] = tanh32(cell[i])
        for i in range(n):
            total[i] += head[i] * show[i] * (_ONE - squashed[i] * squashed[i])
        _through_sigmoid(head, squashed, show, d[3 * n :])
        _through_sigmoid(total, candidate, enter, d[:n])
        _through_sigmoid(total, c_before[row], forget, d[n : 2 * n])
        _through_tanh(total, enter, candidate, d[2 * n : 3 * n])
        for i in range(n):
            total[i] *= forget[i]


@row_kernel
def gru(
    gates: Any, recurrent: Any, bias: Any, h_before: Any, c_before: Any, h: Any, c: Any
) -> None:
    n = c.shape[1]
    input_bias, state_bias = bias[0, 2 * n :], bias[1, 2 * n :]
    for row in range(len(gates)):
        g, before, gated, out = gates[row], h_before[row], c[row], h[row]
        reset, update, candidate, state = g[:n], g[n : 2 * n], g[2 * n :], recurrent[row, 2 * n :]
        _add(g[: 2 * n], recurrent[row], bias[0], bias[1])
        _sigmoid(g[: 2 * n])
        for i in range(n):
            gated[i] = state[i] + state_bias[i]
        for i in range(n):
            candidate[i] = tanh32(candidate[i] + input_bias[i] + reset[i] * gated[i])
        for i in range(n):
            out[i] = (_ONE - update[i]) * candidate[i] + update[i] * before[i]


@row_kernel
def gru_gradient(
    gates: Any,
    h_before: Any,
    c_before: Any,
    c: Any,
    dh: Any,
    dc: Any,
    d_gates: Any,
    d_recurrent: Any,
) -> None:
    n = c.shape[1]
    for row in range(len(gates)):
        g, d, d_state, head = gates[row], d_gates[row], d_recurrent[row], dh[row]
        reset, update, candidate = g[:n], g[n : 2 * n], g[2 * n :]
        before, direct, total, gated = h_before[row], dc[row], d[2 * n :], d_state[2 * n :]
        factor = direct  # as scratch space, until its own turn
        for i in range(n):
            factor[i] = _ONE - update[i]
        _through_tanh(head, factor, candidate, total)
        _through_sigmoid(total, c[row], reset, d[:n])
        for i in range(n):
            factor[i] = before[i] - candidate[i]
        _through_sigmoid(head, factor, update, d[n : 2 * n])
        for i in range(2 * n):
            d_state[i] = d[i]
        for i in range(n):
            gated[i] = total[i] * reset[i]
        for i in range(n):
            direct[i] = head[i] * update[i]


def _unclipped(loop: Callable[..., None]) -> Callable[..., Any]:
    def step(xp: Xp, gates: Buffer, *args: Any) -> Any:
        *arrays, clip = args
        return loop(gates, *arrays) if gates.dtype == FLOAT32 and clip is None else NotImplemented

    return step


lstm_step, lstm_step_gradient = _unclipped(lstm), _unclipped(lstm_gradient)
gru_step, gru_step_gradient = _unclipped(gru), _unclipped(gru_gradient)
