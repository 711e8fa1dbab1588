"""An LSTM or GRU step in one pass, in float32. NumPy serves float64."""

from __future__ import annotations

import functools

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.operator.cpu.runtime.compiling import named_after, row_kernel
from ndgrad.operator.cpu.vector.emitting import looped, places, spaced_places
from ndgrad.operator.cpu.vector.functions import FLOAT32_FUNCTIONS
from ndgrad.operator.kernels.expression import Symbolic, Term, trace
from ndgrad.operator.nn.cells import CELLS, Buffers, Clip
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned


@functools.cache
def forward_kernel(mode: str) -> Kernel:
    """A step for the `rows` from `first`, in arrays that may hold several times one after another.

    The states before it are in those rows too, and the new ones go `later` rows further on.
    """
    count, forward, _ = CELLS[mode]

    def formula(xp: Symbolic, h: Term, c: Term, *terms: Term) -> object:
        sums = [product + bias for product, bias in zip(terms, terms[2 * count :], strict=False)]
        return forward(xp, sums[:count], sums[count:], h, c, None)

    program = trace(formula, 2 + 4 * count, FLOAT32_FUNCTIONS)
    loop, each_gate, each_bias = looped(program), spaced_places(count), spaced_places(2 * count)

    @row_kernel
    @named_after(program)
    def step(
        first: int,
        rows: int,
        later: int,
        gates: Buffer,
        recurrent: Buffer,
        bias: Buffer,
        states: Buffers,
    ) -> None:
        n = bias.shape[1] // count
        for i in range(rows):
            at = (first + i) * n
            own, state = each_gate(gates, at * count, n), each_gate(recurrent, i * n * count, n)
            sources = places((states[0], states[1]), at) + own + state + each_bias(bias, 0, n)
            loop(n, sources, (), own + places((states[2], states[3]), at + later * n))

    return step


@functools.cache
def backward_kernel(mode: str) -> Kernel:
    """The gradient of such a step. `heads` are `dh` and `dc`, from their row `top`."""
    count, _, backward = CELLS[mode]

    def formula(xp: Symbolic, *terms: Term) -> object:
        *found, dc = backward(xp, terms[:count], *terms[count:], None)
        return *found[:count], *found[-count:], dc

    program = trace(formula, count + 5, FLOAT32_FUNCTIONS)
    loop, each_gate = looped(program), spaced_places(count)

    @row_kernel
    @named_after(program)
    def step(
        first: int,
        rows: int,
        later: int,
        top: int,
        n: int,
        gates: Buffers,
        states: Buffers,
        heads: Buffers,
    ) -> None:
        for i in range(rows):
            at = (first + i) * n
            wide, own = at * count, places(heads, (top + i) * n)
            known = places((states[0], states[1]), at) + places(states[2], at + later * n) + own
            targets = each_gate(gates[1], wide, n) + each_gate(gates[2], wide, n) + own[1:]
            loop(n, each_gate(gates[0], wide, n) + known, (), targets)

    return step


def _suits(mode: str, arrays: Buffers, clip: Clip | None) -> bool:
    plain = mode in ("lstm", "gru") and clip is None and arrays[0].dtype == FLOAT32
    return plain and all(x.flags.c_contiguous and x.flags.writeable for x in arrays)


@tuned
def step(
    xp: Xp,
    mode: str,
    gates: Buffer,
    recurrent: Buffer,
    bias: Buffer,
    states: Buffers,
    clip: Clip | None,
) -> Declined | None:
    states = (
        states[1] if mode == "lstm" else states[0],
        *states[1:],
    )  # a projected `h` is narrower
    if not _suits(mode, states, clip):
        return DECLINED
    forward_kernel(mode)(0, len(gates), 0, gates, recurrent, bias, states)
    return None


@tuned
def step_gradient(
    xp: Xp,
    mode: str,
    gates: Buffer,
    known: Buffers,
    d_gates: Buffer,
    d_recurrent: Buffer,
    clip: Clip | None,
) -> Declined | None:
    known = (known[1] if mode == "lstm" else known[0], *known[1:])
    if not _suits(mode, known, clip):
        return DECLINED
    n, arrays = known[0].shape[1], (gates, d_gates, d_recurrent)
    backward_kernel(mode)(0, len(gates), 0, 0, n, arrays, known[:3], known[3:])
    return None
