"""Recurrent layers, attention, and the operators on sequences of several lengths."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import INT32, INT64
from ndgrad.graph.onnx.builder import Builder, Value
from ndgrad.graph.onnx.layers import over_root
from ndgrad.graph.onnx.table import converts

# ONNX's operator, and where each of its gates lies among ours.
_CELLS = {
    "lstm": ("LSTM", [0, 3, 1, 2]),
    "gru": ("GRU", [1, 0, 2]),
    "rnn_tanh": ("RNN", [0]),
    "rnn_relu": ("RNN", [0]),
}


def _weights(
    flat: Value, gates: list[int], size: int, features: int, layers: int, directions: int
) -> list[list[Value]]:
    """Each layer's input weights, state weights and biases, out of the flat parameters."""
    start = 0

    def next_block(width: int) -> Buffer:
        nonlocal start
        first, start = start, start + len(gates) * size * width
        return np.arange(first, start).reshape(len(gates), -1)[gates].reshape(-1, width)

    def taken(blocks: list[Buffer]) -> Value:
        if flat.array is None:
            return flat.op("Gather", np.stack(blocks))
        return flat.builder.constant(flat.array[np.stack(blocks)])

    found = []
    for layer in range(layers):
        widths = directions * size if layer else features, size
        blocks = [next_block(width) for _ in range(directions) for width in widths]
        found.append([taken(blocks[::2]), taken(blocks[1::2])])
    for group in found:
        group.append(taken([np.append(next_block(1), next_block(1)) for _ in range(directions)]))
    return found


@converts("RNN")
def _rnn(
    x: Value,
    flat: Value,
    state: Value,
    cell: Value | None,
    lengths: Value | None,
    *,
    builder: Builder,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    state_outputs: bool,
    p: float,
) -> list[Value]:
    (op, gates), directions = _CELLS[mode], 2 if bidirectional else 1
    options: dict[str, object] = {"direction": "bidirectional" if bidirectional else "forward"}
    if mode == "gru":
        options["linear_before_reset"] = 1
    elif mode == "rnn_relu":
        options["activations"] = ["Relu"] * directions
    states = [each.expand([1, x.size(1), 1]) for each in (state, cell) if each is not None]
    lengths, finals = lengths and lengths.cast(INT32), []
    layers = _weights(flat, gates, state_size, x.example[2], num_layers, directions)
    for layer, weights in enumerate(layers):
        first = [each.part(0, layer * directions, (layer + 1) * directions) for each in states]
        y, *last = builder.several(
            op, 1 + len(first), x, *weights, lengths, *first, hidden_size=state_size, **options
        )
        x = y.transpose((0, 2, 1, 3)).op("Reshape", [0, 0, directions * state_size])
        if lengths is not None:  # a runtime may give zeros for a sequence of no steps
            last = list(map((lengths > 0).along(1, 3).where, last, first))
        finals.append(last)
    return [x, *(builder.concat(each, 0) for each in zip(*finals, strict=True) if state_outputs)]


@converts("_rnn_param_concat")
def _flat_concat(*inputs: Value, builder: Builder, dim: int) -> Value:
    return builder.concat([x.reshape([-1]) for x in inputs], 0)


@converts("SequenceMask")
def _mask(x: Value, lengths: Value | None, *, value: float, axis: int) -> Value:
    if lengths is None:
        return x
    steps = x.builder.arange(x.size(axis)).along(axis, x.ndim)
    return (steps < lengths.cast(INT64).along(1 - axis, x.ndim)).where(x, value)


@converts("SequenceLast")
def _last(x: Value, lengths: Value | None, *, axis: int) -> Value:
    if lengths is None:
        return x.at(axis, -1)
    return x.moveaxis(axis, 1).op("GatherND", (lengths.cast(INT64) - 1).unsqueeze(1), batch_dims=1)


@converts("SequenceReverse")
def _reverse(x: Value, lengths: Value | None, *, axis: int) -> Value:
    lengths = lengths or x.builder.value([x.size(axis)]).expand([x.size(1 - axis)])
    return x.op("ReverseSequence", lengths.cast(INT64), time_axis=axis, batch_axis=1 - axis)


def _part(x: Value, heads: int, parts: int, part: int) -> Value:
    """One of the interleaved parts of a projection, as (batch * heads, length, width)."""
    split = x.reshape([x.size(0), -1, parts, x.size(2) // (heads * parts)])
    return split.at(2, part).transpose((1, 0, 2))


def _scores(queries: Value, keys: Value) -> Value:
    return over_root(queries, queries.size(2)) @ keys.transpose((0, 2, 1))


def _values(packed: Value, weights: Value, heads: int, parts: int) -> Value:
    y = (weights @ _part(packed, heads, parts, parts - 1)).transpose((1, 0, 2))
    return y.reshape([y.size(0), -1, packed.size(2) // parts])


converts("_contrib_interleaved_matmul_selfatt_qk")(
    lambda x, *, heads: _scores(_part(x, heads, 3, 0), _part(x, heads, 3, 1))
)
converts("_contrib_interleaved_matmul_encdec_qk")(
    lambda queries, x, *, heads: _scores(_part(queries, heads, 1, 0), _part(x, heads, 2, 0))
)
converts("_contrib_interleaved_matmul_selfatt_valatt")(
    lambda x, weights, *, heads: _values(x, weights, heads, 3)
)
converts("_contrib_interleaved_matmul_encdec_valatt")(
    lambda x, weights, *, heads: _values(x, weights, heads, 2)
)
