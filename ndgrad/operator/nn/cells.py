"""One time step of each recurrent cell, after its matrix products.

A step gets the input's product in `gates` and the state's in `recurrent`, each (batch, gates x
size), and their two rows of `bias`. It leaves the activated gates in `gates`, and writes the new
`h` and `c`. A GRU has no cell state, and keeps in `c` what its reset gate multiplied.

A step's gradient writes those of the two products, which are one buffer except for a GRU. It turns
`dc` into the gradient of `c_before`; for a GRU, into that of `h_before` through the update gate.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tunable

Buffers = Sequence[Buffer]

_LEAST = 1 << 11  # entries; a sequence has many steps


class Clip(NamedTuple):
    """Bounds on an LSTM's cell state. With `nan`, a NaN becomes the lower one."""

    low: float
    high: float
    nan: bool


class Cell(NamedTuple):
    """Two entrywise formulas, whose sequences have an item for each gate.

    `forward(xp, from_input, from_state, h_before, c_before, clip)` gives the gates, `h` and `c`.
    `backward(xp, gates, h_before, c_before, c, dh, dc, clip)` gives the gradients of `from_input`,
    of `from_state` if that differs, and the new `dc`.
    """

    gates: int
    forward: Kernel
    backward: Kernel


def _sigmoid(xp: Xp, x: Buffer) -> Buffer:
    return 1 / (1 + xp.exp(-x))  # type: ignore[no-any-return]


def _lstm(
    xp: Xp, from_input: Buffers, from_state: Buffers, h: Buffer, c: Buffer, clip: Clip | None
) -> Buffers:
    i, f, g, o = map(operator.add, from_input, from_state)
    input_gate, forget_gate, output_gate = (_sigmoid(xp, x) for x in (i, f, o))
    candidate = xp.tanh(g)
    c = forget_gate * c + input_gate * candidate
    if clip is not None:
        c = xp.minimum((xp.fmax if clip.nan else xp.maximum)(c, clip.low), clip.high)
    return input_gate, forget_gate, candidate, output_gate, output_gate * xp.tanh(c), c


def _lstm_gradient(
    xp: Xp,
    gates: Buffers,
    h_before: Buffer,
    c_before: Buffer,
    c: Buffer,
    dh: Buffer,
    dc: Buffer,
    clip: Clip | None,
) -> Buffers:
    input_gate, forget_gate, candidate, output_gate = gates
    squashed = xp.tanh(c)
    total = dc + dh * output_gate * (1 - squashed * squashed)
    if clip is not None:
        total = xp.where((c > clip.low) & (c < clip.high), total, 0)
    return (
        total * candidate * input_gate * (1 - input_gate),
        total * c_before * forget_gate * (1 - forget_gate),
        total * input_gate * (1 - candidate * candidate),
        dh * squashed * output_gate * (1 - output_gate),
        total * forget_gate,
    )


def _gru(xp: Xp, from_input: Buffers, from_state: Buffers, h: Buffer, *_: object) -> Buffers:
    reset, update = (_sigmoid(xp, from_input[i] + from_state[i]) for i in (0, 1))
    candidate = xp.tanh(from_input[2] + reset * from_state[2])
    return reset, update, candidate, (1 - update) * candidate + update * h, from_state[2]


def _gru_gradient(
    xp: Xp, gates: Buffers, h: Buffer, _: Buffer, c: Buffer, dh: Buffer, *others: object
) -> Buffers:
    reset, update, candidate = gates
    total = dh * (1 - update) * (1 - candidate * candidate)
    shared = total * c * reset * (1 - reset), dh * (h - candidate) * update * (1 - update)
    return *shared, total, *shared, total * reset, dh * update


def _plain(activate: Kernel, slope: Kernel) -> Cell:
    return Cell(
        1,
        lambda xp, from_input, from_state, *_: (activate(xp, from_input[0] + from_state[0]),) * 2,
        lambda xp, gates, h_before, c_before, c, dh, *_: (dh * slope(xp, gates[0]),),
    )


CELLS = {
    "lstm": Cell(4, _lstm, _lstm_gradient),
    "gru": Cell(3, _gru, _gru_gradient),
    "rnn_tanh": _plain(lambda xp, x: xp.tanh(x), lambda xp, h: 1 - h * h),
    "rnn_relu": _plain(lambda xp, x: xp.maximum(x, 0), lambda xp, h: xp.sign(h)),
}


def _parts(gates: Buffer, count: int) -> list[Buffer]:
    size = gates.shape[1] // count
    return [gates[:, i * size : (i + 1) * size] for i in range(count)]


@tunable(cpu="nn.cells", cuda="cells", by="gates", least=_LEAST)
def step(
    xp: Xp,
    mode: str,
    gates: Buffer,
    recurrent: Buffer,
    bias: Buffer,
    states: Buffers,
    clip: Clip | None,
) -> None:
    """`states` are `h` and `c` before the step, and then after it."""
    count, forward, _ = CELLS[mode]
    sums = _parts(gates + bias[0], count), _parts(recurrent + bias[1], count)
    results = forward(xp, *sums, *states[:2], clip)
    for target, values in zip((*_parts(gates, count), *states[2:]), results, strict=False):
        target[...] = values


@tunable(cpu="nn.cells", cuda="cells", by="gates", least=_LEAST)
def step_gradient(
    xp: Xp,
    mode: str,
    gates: Buffer,
    known: Buffers,
    d_gates: Buffer,
    d_recurrent: Buffer,
    clip: Clip | None,
) -> None:
    """`known` are `h_before`, `c_before`, `c`, `dh` and `dc`."""
    count, _, backward = CELLS[mode]
    targets = _parts(d_gates, count) + (_parts(d_recurrent, count) if mode == "gru" else [])
    results = backward(xp, _parts(gates, count), *known, clip)
    for target, values in zip((*targets, known[-1]), results, strict=False):
        target[...] = values
