"""One recurrent layer in one direction, over all time steps.

Only the state's product is made step by step. The input's product, and each weight's gradient, is
one large product over all steps. `live`, if given, is (time, batch, 1), and false on padding: there
the state stays as it was, and the output is 0.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.kernels.matmul import multiply
from ndgrad.operator.kernels.totals import bias_gradient
from ndgrad.operator.nn.cells import CELLS, Clip, step, step_gradient
from ndgrad.operator.tiers import tunable

STEPS_TO_REARRANGE = 8  # from which a rearranged copy of the weights pays for itself


class Weights(NamedTuple):
    """Views of the flat parameters, or of their gradient. `bias` has a row for each product."""

    input: Buffer
    state: Buffer
    projection: Buffer | None
    bias: Buffer


class History(NamedTuple):
    """What the gradient needs. `h` and `c` start with the initial state; `wide` is unprojected."""

    x: Buffer
    gates: Buffer
    h: Buffer
    c: Buffer
    wide: Buffer


def rows(x: Buffer) -> Buffer:
    return x.reshape(x.shape[0] * x.shape[1], x.shape[2])


@tunable(cpu="nn.unrolling", cuda="cells", by="gates")
def _recur(
    xp: Xp,
    gates: Buffer,
    h: Buffer,
    c: Buffer,
    wide: Buffer,
    w: Weights,
    live: Buffer | None,
    mode: str,
    clip: Clip | None,
) -> None:
    """Go from the input's product, in `gates`, and the initial states to the whole history."""
    recurrent = xp.empty(gates.shape[1:], gates.dtype)
    # BLAS packs a matrix anew for each product, and does it faster from this layout.
    state = xp.ascontiguousarray(w.state.T) if len(gates) >= STEPS_TO_REARRANGE else w.state.T
    for t in range(len(gates)):
        xp.matmul(h[t], state, out=recurrent)
        step(xp, mode, gates[t], recurrent, w.bias, (h[t], c[t], wide[t], c[t + 1]), clip)
        if w.projection is not None:
            xp.matmul(wide[t], w.projection.T, out=h[t + 1])
        if live is not None:
            h[t + 1] = xp.where(live[t], h[t + 1], h[t])
            c[t + 1] = xp.where(live[t], c[t + 1], c[t])


@tunable(cpu="nn.unrolling", cuda="cells", by="dy", least=1 << 13)
def _recur_gradient(
    xp: Xp,
    dy: Buffer,
    dh: Buffer,
    dc: Buffer,
    history: History,
    w: Weights,
    live: Buffer | None,
    mode: str,
    clip: Clip | None,
) -> tuple[Buffer, Buffer, Buffer, Buffer, Buffer]:
    """The gradients of the two products, of each `h` if it is projected, and of the initial states.

    It may overwrite `dh` and `dc`.
    """
    _, gates, h, c, _ = history
    d_gates, d_h = xp.empty_like(gates), xp.empty_like(h[1:])
    d_recurrent = xp.empty_like(gates) if mode == "gru" else d_gates
    for t in reversed(range(len(gates))):
        total = xp.add(dh, dy[t], out=d_h[t])
        if live is not None:
            carried = dc
            total[...], dc = xp.where(live[t], total, 0), xp.where(live[t], dc, 0)
        head = total if w.projection is None else total @ w.projection
        known = h[t], c[t], c[t + 1], head, dc
        step_gradient(xp, mode, gates[t], known, d_gates[t], d_recurrent[t], clip)
        before = d_recurrent[t] @ w.state
        if mode == "gru":
            before += dc
        if live is not None:
            before, dc = xp.where(live[t], before, dh), xp.where(live[t], dc, carried)
        dh = before
    return d_gates, d_recurrent, d_h, dh, dc


def unroll(
    xp: Xp,
    x: Buffer,
    h0: Buffer,
    c0: Buffer | None,
    w: Weights,
    live: Buffer | None,
    mode: str,
    clip: Clip | None,
) -> History:
    count, width, (times, batch, _) = CELLS[mode].gates, len(w.state), x.shape
    x = xp.ascontiguousarray(x) if live is None else xp.where(live, x, 0)
    gates = multiply(xp, rows(x), w.input.T).reshape(times, batch, width)
    h = xp.empty((times + 1, *h0.shape), x.dtype)
    c = xp.empty((times + 1, batch, width // count if count > 1 else 0), x.dtype)
    wide = h[1:] if w.projection is None else xp.empty_like(c[1:])
    h[0], c[0] = h0, 0 if c0 is None else c0
    _recur(xp, gates, h, c, wide, w, live, mode, clip)
    return History(x, gates, h, c, wide)


def unroll_gradient(
    xp: Xp,
    dy: Buffer,
    dh: Buffer,
    dc: Buffer | None,
    history: History,
    w: Weights,
    dw: Weights | None,
    live: Any,
    mode: str,
    clip: Clip | None,
) -> tuple[Buffer, Buffer, Buffer]:
    """The gradients of the input's product and of the initial states.

    It fills in `dw`, and may overwrite `dh` and `dc`.
    """
    x, _, h, c, wide = history
    dc = xp.zeros_like(c[0]) if dc is None else dc
    d_gates, d_recurrent, d_h, dh, dc = _recur_gradient(
        xp, dy, dh, dc, history, w, live, mode, clip
    )
    if dw is not None:
        multiply(xp, rows(d_gates).T, rows(x), out=dw.input)
        multiply(xp, rows(d_recurrent).T, rows(h[:-1]), out=dw.state)
        if dw.projection is not None:
            multiply(xp, rows(d_h).T, rows(wide), out=dw.projection)
        dw.bias[...] = bias_gradient(xp, rows(d_gates), None)
        if d_recurrent is not d_gates:
            dw.bias[1] = bias_gradient(xp, rows(d_recurrent), None)
    return d_gates, dh, dc
