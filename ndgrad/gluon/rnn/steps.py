"""What a cell does with the sums from its input and from its state, whatever made those."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TypeAlias

from ndgrad.gluon.rnn.base import States
from ndgrad.ndarray import NDArray

Activate: TypeAlias = Callable[[NDArray], NDArray]


def rnn_step(
    F: ModuleType, i2h: NDArray, h2h: NDArray, states: States, activate: Activate, axis: int
) -> States:
    return [activate(i2h + h2h)]


def lstm_step(
    F: ModuleType,
    i2h: NDArray,
    h2h: NDArray,
    states: States,
    activate: Activate,
    axis: int,
    gate: Activate | None = None,
) -> States:
    i, f, candidate, o = F.split(i2h + h2h, num_outputs=4, axis=axis)
    input_gate, forget_gate, output_gate = map(gate or F.sigmoid, (i, f, o))
    cell = forget_gate * states[1] + input_gate * activate(candidate)
    return [output_gate * activate(cell), cell]


def gru_step(
    F: ModuleType, i2h: NDArray, h2h: NDArray, states: States, activate: Activate, axis: int
) -> States:
    x, h = (F.split(sums, num_outputs=3, axis=axis) for sums in (i2h, h2h))
    reset, update = F.sigmoid(x[0] + h[0]), F.sigmoid(x[1] + h[1])
    return [(1 - update) * activate(x[2] + reset * h[2]) + update * states[0]]
