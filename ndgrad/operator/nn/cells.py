"""One time step of each recurrent cell, after its matrix products.

A step gets the input's product in `gates` and the state's in `recurrent`, each (batch, gates x
size), and their two rows of `bias`. It leaves the activated gates in `gates`, and writes the new
`h` and `c`. A GRU has no cell state, and keeps in `c` what its reset gate multiplied.

A step's gradient writes those of the two products, which are one buffer except for a GRU. It turns
`dc` into the gradient of `c_before`; for a GRU, into that of `h_before` through the update gate.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.tiers import tunable

_fused = tunable("cells", by="gates", least=1 << 11)  # a sequence has many steps


class Clip(NamedTuple):
    """Bounds on an LSTM's cell state. With `nan`, a NaN becomes the lower one."""

    low: float
    high: float
    nan: bool


def _sigmoid(xp: Xp, x: Buffer) -> Buffer:
    return 1 / (1 + xp.exp(-x))


def _parts(gates: Buffer, count: int) -> Buffer:
    return gates.reshape(len(gates), count, gates.shape[1] // count).swapaxes(0, 1)


@_fused
def _lstm_step(
    xp: Xp,
    gates: Buffer,
    recurrent: Buffer,
    bias: Buffer,
    h_before: Buffer,
    c_before: Buffer,
    h: Buffer,
    c: Buffer,
    clip: Clip | None,
) -> None:
    total = gates + recurrent + (bias[0] + bias[1])
    gates[...] = _sigmoid(xp, total)
    enter, forget, candidate, show = _parts(gates, 4)
    candidate[...] = xp.tanh(_parts(total, 4)[2])
    c[...] = forget * c_before + enter * candidate
    if clip is not None:
        c[...] = xp.minimum((xp.fmax if clip.nan else xp.maximum)(c, clip.low), clip.high)
    h[...] = show * xp.tanh(c)


@_fused
def _lstm_step_gradient(
    xp: Xp,
    gates: Buffer,
    h_before: Buffer,
    c_before: Buffer,
    c: Buffer,
    dh: Buffer,
    dc: Buffer,
    d_gates: Buffer,
    d_recurrent: Buffer,
    clip: Clip | None,
) -> None:
    enter, forget, candidate, show = _parts(gates, 4)
    squashed, d = xp.tanh(c), _parts(d_gates, 4)
    total = dc + dh * show * (1 - squashed * squashed)
    if clip is not None:
        total = xp.where((c > clip.low) & (c < clip.high), total, 0)
    d[0] = total * candidate * enter * (1 - enter)
    d[1] = total * c_before * forget * (1 - forget)
    d[2] = total * enter * (1 - candidate * candidate)
    d[3] = dh * squashed * show * (1 - show)
    dc[...] = total * forget


@_fused
def _gru_step(
    xp: Xp,
    gates: Buffer,
    recurrent: Buffer,
    bias: Buffer,
    h_before: Buffer,
    c_before: Buffer,
    h: Buffer,
    c: Buffer,
    clip: None,
) -> None:
    gates += bias[0]
    parts, state = _parts(gates, 3), _parts(recurrent + bias[1], 3)
    parts[:2] = _sigmoid(xp, parts[:2] + state[:2])
    reset, update, candidate = parts
    c[...] = state[2]
    candidate[...] = xp.tanh(candidate + reset * c)
    h[...] = (1 - update) * candidate + update * h_before


@_fused
def _gru_step_gradient(
    xp: Xp,
    gates: Buffer,
    h_before: Buffer,
    c_before: Buffer,
    c: Buffer,
    dh: Buffer,
    dc: Buffer,
    d_gates: Buffer,
    d_recurrent: Buffer,
    clip: None,
) -> None:
    reset, update, candidate = _parts(gates, 3)
    d, d_state = _parts(d_gates, 3), _parts(d_recurrent, 3)
    d[2] = total = dh * (1 - update) * (1 - candidate * candidate)
    d[0] = d_state[0] = total * c * reset * (1 - reset)
    d[1] = d_state[1] = dh * (h_before - candidate) * update * (1 - update)
    d_state[2] = total * reset
    dc[...] = dh * update


class Cell(NamedTuple):
    gates: int
    step: Callable[..., None]
    step_gradient: Callable[..., None]


def _plain(activate: Callable[..., Buffer], slope: Callable[..., Buffer]) -> Cell:
    def step(xp: Xp, gates: Buffer, recurrent: Buffer, bias: Buffer, *rest: Any) -> None:
        _, _, h, _, _ = rest
        h[...] = gates[...] = activate(xp, gates + recurrent + (bias[0] + bias[1]))

    def step_gradient(xp: Xp, gates: Buffer, *rest: Any) -> None:
        *_, dh, _, d_gates, _, _ = rest
        d_gates[...] = slope(xp, dh, gates)

    return Cell(1, step, step_gradient)


CELLS = {
    "lstm": Cell(4, _lstm_step, _lstm_step_gradient),
    "gru": Cell(3, _gru_step, _gru_step_gradient),
    "rnn_tanh": _plain(lambda xp, x: xp.tanh(x), lambda xp, dh, h: dh * (1 - h * h)),
    "rnn_relu": _plain(lambda xp, x: xp.maximum(x, 0), lambda xp, dh, h: dh * xp.sign(h)),
}
