"""Recurrent networks of several layers, in one or both directions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndgrad.core import tape
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_axis, as_float, as_fraction, as_int, one_of
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.kernels.matmul import multiply
from ndgrad.operator.nn.cells import CELLS, Clip
from ndgrad.operator.nn.ctc import as_lengths, check_lengths
from ndgrad.operator.nn.dropout import drop, keep
from ndgrad.operator.nn.unrolling import Weights, rows, unroll, unroll_gradient
from ndgrad.operator.plan import Effect, Fusion, Inferred
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["RNN"]


@public("RNN")
def RNN(
    data: Array[A],
    parameters: Array[A],
    state: Array[A],
    state_cell: Array[A] | None = None,
    sequence_length: Array[A] | None = None,
    state_size: int | None = None,
    num_layers: int | None = None,
    bidirectional: bool = False,
    mode: str | None = None,
    p: float = 0.0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Run a stack of recurrent layers (LSTM, GRU or plain RNN) over a batch of sequences.

    At each time step, a layer with the input `x` and the state `h` computes `a = W_x @ x + b_x` and
    `r = W_h @ h + b_h`. It splits both into one part for each gate, and then:

        "rnn_relu"  h = max(a + r, 0)
        "rnn_tanh"  h = tanh(a + r)
        "lstm"      i, f, g, o = split(a + r)      # input, forget, candidate, output
                    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
                    h = sigmoid(o) * tanh(c)       # and h = W_p @ h with a projection
        "gru"       reset = sigmoid(a[0] + r[0])
                    update = sigmoid(a[1] + r[1])
                    h = (1 - update) * tanh(a[2] + reset * r[2]) + update * h

    `parameters` holds all the weights and then all the biases, each flattened row by row:

        for each layer, for each direction (forward first):
            W_x  (gates * state_size, inputs)
            W_h  (gates * state_size, size)
            W_p  (projection_size, state_size), only with a projection
        for each layer, for each direction:
            b_x  (gates * state_size,)
            b_h  (gates * state_size,)

    Here `gates` is 4 for an LSTM, 3 for a GRU and otherwise 1, and `size` is `projection_size` if
    there is one and otherwise `state_size`. `inputs` is `features` in the first layer, and
    `directions * size` in the others.

    Storage types: dense only.

    Args:
        data: Floats of shape `(time, batch, features)`.
        parameters: The vector of all weights and biases.
        state: The initial `h`, of shape `(num_layers * directions, batch, size)`.
        state_cell: The initial `c` of an LSTM, of shape
            `(num_layers * directions, batch, state_size)`.
        sequence_length: The length of each sequence, of shape `(batch,)`. Past it, the output is 0
            and the state stays as it is.
        state_size: The number of hidden units. It is required.
        num_layers: The number of layers. It is required.
        bidirectional: Whether each layer also runs backwards in time, which makes `directions` 2.
        mode: "lstm", "gru", "rnn_tanh" or "rnn_relu". It is required.
        p: The probability of dropout between layers, in training.
        state_outputs: Whether to return the final states as well.
        projection_size: The size to which an LSTM projects `h`.
        lstm_state_clip_min: A lower bound on an LSTM's `c`. Give both bounds or neither.
        lstm_state_clip_max: An upper bound on an LSTM's `c`.
        lstm_state_clip_nan: Whether clipping replaces NaN by the lower bound.
        use_sequence_length: Must be true exactly when `sequence_length` is given.

    Returns:
        The last layer's outputs, of shape `(time, batch, directions * size)`. With `state_outputs`,
        a list of those, the final `h` and, for an LSTM, the final `c`.

    Examples:
        >>> x, h = mx.nd.ones((3, 1, 1)), mx.nd.zeros((1, 1, 1))
        >>> weights = mx.nd.array([1, 2, 0, 0])  # W_x, W_h, b_x, b_h
        >>> y = mx.nd.RNN(x, weights, h, mode="rnn_relu", state_size=1, num_layers=1)
        >>> y.asnumpy().ravel()
        array([1., 3., 7.], dtype=float32)
    """
    if use_sequence_length and mode != "lstm" and sequence_length is None:
        state_cell, sequence_length = None, state_cell  # absent inputs take no position
    design = (mode, state_size, num_layers, bidirectional, projection_size)
    clip = (lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    params = (design, clip, p, state_outputs, use_sequence_length, tape.mode.training)
    inputs = (data, parameters, state, state_cell, sequence_length)
    return _rnn.call_multi(*inputs, params=params, out=out)


@public("_rnn_param_concat", "_rnn_param_concat")
def rnn_param_concat(
    *arrays: Array[A], dim: int = 0, out: A | None = None, name: str | None = None
) -> A:
    """The entries of all the arrays in one vector, as `RNN` takes its parameters."""
    return _flat_concat(*arrays, params=(dim,), out=out)


Design = tuple[str, int, int, bool, int | None]  # mode, size, layers, bidirectional, projection
Clipping = tuple[float | None, float | None, bool]


class _Network(NamedTuple):
    mode: str
    size: int
    layers: int
    directions: int
    projection: int  # 0 for none
    features: int

    @property
    def emitted(self) -> int:
        return self.projection or self.size

    def matrices(self, layer: int) -> list[Shape]:
        """The shapes of one direction's input, state and projection weights."""
        width = CELLS[self.mode].gates * self.size
        features = self.directions * self.emitted if layer else self.features
        return [(width, features), (width, self.emitted), (self.projection, self.size)]

    def shapes(self, batch: int) -> dict[int, Shape]:
        """The shapes of the parameters and of the two states, by their position as inputs."""
        first, later = (sum(map(math.prod, self.matrices(layer))) for layer in (0, 1))
        stacked = self.layers * self.directions
        biases = stacked * 2 * CELLS[self.mode].gates * self.size
        count = self.directions * (first + (self.layers - 1) * later) + biases
        return {1: (count,), 2: (stacked, batch, self.emitted), 3: (stacked, batch, self.size)}

    def split(self, flat: Buffer) -> list[Weights]:
        """Views of the weights of each layer and direction."""
        groups, start = [], 0
        for number in range(self.layers * self.directions):
            group = []
            for shape in self.matrices(number // self.directions):
                group.append(flat[start : (start := start + math.prod(shape))].reshape(shape))
            groups.append(group)
        biases = flat[start:].reshape(len(groups), 2, -1)
        return [
            Weights(inputs, state, projection if self.projection else None, bias)
            for (inputs, state, projection), bias in zip(groups, biases, strict=True)
        ]


def _network(shape: Shape, design: Design) -> _Network:
    mode, size, layers, bidirectional, projection = design
    one_of(mode, tuple(CELLS), "mode")
    if len(shape) != 3:
        raise ValueError("data must have the axes (time, batch, features)")
    if projection is not None and mode != "lstm":
        raise ValueError("projection_size needs mode 'lstm'")
    return _Network(
        mode,
        as_int(size, "state_size", least=1),
        as_int(layers, "num_layers", least=1),
        2 if bidirectional else 1,
        0 if projection is None else as_int(projection, "projection_size", least=1),
        shape[2],
    )


def _clip(mode: str, low: float | None, high: float | None, nan: bool) -> Clip | None:
    if low is None and high is None and not nan:
        return None
    if mode != "lstm":
        raise ValueError("state clipping needs mode 'lstm'")
    low = as_float(low, "lstm_state_clip_min")
    return Clip(low, as_float(high, "lstm_state_clip_max", least=low), bool(nan))


def _in_order(x: Buffer | None, direction: int) -> Any:
    return x[::-1] if direction and x is not None else x


def _result_shapes(
    x: Shaped, flat: Shaped, h0: Shaped, c0: Shaped | None, *others: Any
) -> list[Inferred]:
    _, net, _, _, state_outputs = others
    states: list[Inferred] = [h0] if c0 is None else [h0, c0]
    return [(*x.shape[:2], net.directions * net.emitted), *states * state_outputs]


@builtin(
    "RNN",
    _result_shapes,
    effects=Effect.RANDOM | Effect.READS_MODE,
    dtypes="float",
    indices=(4,),
    optional=(3, 4),
)
def _rnn(
    xp: Xp,
    x: Buffer,
    flat: Buffer,
    h0: Buffer,
    c0: Buffer | None,
    lengths: Buffer | None,
    *params: Any,
) -> Kept:
    live = None
    if lengths is not None:
        lengths = as_lengths(lengths, len(x), "sequence_length")
        live = xp.arange(len(x))[:, None, None] < lengths[:, None]
    return _run(xp, x, flat, h0, c0, live, *params)


@widened
def _run(
    xp: Xp,
    x: Buffer,
    flat: Buffer,
    h0: Buffer,
    c0: Buffer | None,
    live: Buffer | None,
    net: _Network,
    clip: Clip | None,
    p: float,
    state_outputs: bool,
) -> Kept:
    weights, histories, masks = net.split(flat), [], {}
    for layer in range(net.layers):
        if layer and p:
            x, masks[layer] = drop(xp, x, p, x.shape)
        outputs = []
        for direction in range(net.directions):
            i = layer * net.directions + direction
            start = h0[i], None if c0 is None else c0[i]
            given, when = _in_order(x, direction), _in_order(live, direction)
            histories.append(unroll(xp, given, *start, weights[i], when, net.mode, clip))
            outputs.append(_in_order(histories[i].h[1:], direction))
        # The result is a copy, so that a write to it cannot reach the history.
        shared = len(outputs) == 1 and layer + 1 < net.layers
        x = outputs[0] if shared else xp.concatenate(outputs, axis=2)
    y = x if live is None else xp.where(live, x, 0)
    results = [y]
    if state_outputs:
        results.append(xp.stack([history.h[-1] for history in histories]))
        if c0 is not None:
            results.append(xp.stack([history.c[-1] for history in histories]))
    return Kept(results if state_outputs else y, (histories, masks, live))


@_rnn.parameter_shapes
def _parameter_shapes(shape: Shape, design: Design, *_: object) -> dict[int, Shape]:
    return _network(shape, design).shapes(shape[1])


@_rnn.check
def _check(
    x: Shaped,
    flat: Shaped,
    h0: Shaped,
    c0: Shaped | None,
    lengths: Shaped | None,
    design: Design,
    clip: Clipping,
    p: float,
    state_outputs: bool,
    use_sequence_length: bool,
    training: bool,
) -> tuple[_Network, Clip | None, float, bool]:
    net, p = _network(x.shape, design), as_fraction(p, "p")
    if (c0 is not None) != (net.mode == "lstm"):
        raise ValueError("mode 'lstm' needs state_cell, and the other modes take none")
    given = zip(("parameters", "state", "state_cell"), (flat, h0, c0), strict=True)
    for (what, array), shape in zip(given, net.shapes(x.shape[1]).values(), strict=True):
        if array is not None and array.shape != shape:
            raise ValueError(f"{what} must have shape {shape}, not {array.shape}")
    check_lengths(lengths, use_sequence_length, x.shape[1], "sequence_length")
    return net, _clip(net.mode, *clip), p if training else 0.0, bool(state_outputs)


@_rnn.backward(saves=(0, 1, CHOICE), once=True)
def _backward_rnn(
    xp: Xp,
    wrt: Wrt,
    heads: Any,
    x: Buffer,  # saved so that a write to it is noticed, since the history may view it
    flat: Buffer,
    kept: Any,
    net: _Network,
    clip: Clip | None,
    p: float,
    state_outputs: bool,
) -> Gradients:
    histories, masks, live = kept
    dtype, shapes = histories[0].x.dtype, net.shapes(x.shape[1])
    dy, *finals = (d.astype(dtype, copy=False) for d in (heads if state_outputs else (heads,)))
    dh = finals[0].copy() if finals else xp.zeros(shapes[2], dtype)
    dc = None if net.mode != "lstm" else finals[1].copy() if finals else xp.zeros(shapes[3], dtype)
    d_flat = None
    if wrt[1]:
        reusable = wrt[1].out is not None and flat.dtype == dtype
        d_flat = wrt[1].out if reusable else xp.empty(flat.shape, dtype)
    weights = net.split(flat.astype(dtype, copy=False))
    d_weights: Sequence[Any] = [None] * len(weights) if d_flat is None else net.split(d_flat)
    for layer in reversed(range(net.layers)):
        dx = None
        for direction in range(net.directions):
            i, left = layer * net.directions + direction, direction * net.emitted
            head = _in_order(dy[:, :, left : left + net.emitted], direction)
            ends = dh[i], None if dc is None else dc[i]
            unrolled = histories[i], weights[i], d_weights[i], _in_order(live, direction)
            d_gates, dh[i], d_cell = unroll_gradient(xp, head, *ends, *unrolled, net.mode, clip)
            if dc is not None:
                dc[i] = d_cell
            if layer or wrt[0]:
                term = multiply(xp, rows(d_gates), weights[i].input).reshape(histories[i].x.shape)
                dx = term if dx is None else dx + term[::-1]
        dy = keep(xp, dx, masks[layer], p, None) if layer in masks else dx  # type: ignore[arg-type]
    return dy, d_flat, dh, dc, None


@builtin(
    "_rnn_param_concat", lambda arrays, ends: (ends[-1],), fusion=Fusion.INJECTIVE, variadic=True
)
def _flat_concat(xp: Xp, arrays: list[Buffer], ends: list[int]) -> Buffer:
    return xp.concatenate([array.ravel() for array in arrays])


@_flat_concat.check
def _check_concat(arrays: list[Shaped], dim: int) -> tuple[list[int]]:
    as_axis(dim, 1, "dim")
    return (list(itertools.accumulate(math.prod(array.shape) for array in arrays)),)


@_flat_concat.backward()
def _backward_flat_concat(xp: Xp, wrt: Wrt, dy: Buffer, ends: list[int]) -> Gradients:
    bounds = zip(wrt, [0, *ends], ends, strict=False)
    return [source and dy[start:stop].reshape(source.shape) for source, start, stop in bounds]
