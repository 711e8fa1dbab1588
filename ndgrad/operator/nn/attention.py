"""The two products of multi-head attention, on projections that are interleaved head by head.

A projection is (length, batch, heads * parts * width). Each head's parts lie together: its query,
key and value; or its key and value; or its query alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.matmul import multiply, transposed
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public

__all__ = [
    "interleaved_matmul_encdec_qk", "interleaved_matmul_encdec_valatt",
    "interleaved_matmul_selfatt_qk", "interleaved_matmul_selfatt_valatt",
]  # fmt: skip


@public("attention_scores", "_contrib_interleaved_matmul_selfatt_qk")
def interleaved_matmul_selfatt_qk(
    queries_keys_values: Array[A], heads: int, out: A | None = None, name: str | None = None
) -> A:
    """Compute the scores of multi-head self-attention: `queries @ keys.T / sqrt(width)`.

    Storage types: dense only.

    Args:
        queries_keys_values: The projections, of shape `(length, batch, heads * 3 * width)`. The
            last axis holds the first head's query, key and value, then the second head's, and so
            on.
        heads: The number of attention heads.

    Returns:
        The scores before softmax, of shape `(batch * heads, length, length)`.

    Examples:
        >>> mx.nd.contrib.interleaved_matmul_selfatt_qk(mx.nd.ones((5, 1, 24)), heads=2).shape
        (2, 5, 5)
    """
    return _scores(None, queries_keys_values, params=(heads,), out=out)


@public("attention_scores", "_contrib_interleaved_matmul_encdec_qk")
def interleaved_matmul_encdec_qk(
    queries: Array[A],
    keys_values: Array[A],
    heads: int,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the scores of multi-head cross-attention: `queries @ keys.T / sqrt(width)`.

    Storage types: dense only.

    Args:
        queries: The decoder's projections, of shape `(query_length, batch, heads * width)`.
        keys_values: The encoder's projections, of shape `(key_length, batch, heads * 2 * width)`.
            The last axis holds the first head's key and value, then the second head's, and so on.
        heads: The number of attention heads.

    Returns:
        The scores before softmax, of shape `(batch * heads, query_length, key_length)`.
    """
    return _scores(queries, keys_values, params=(heads,), out=out)


@public("attention_values", "_contrib_interleaved_matmul_selfatt_valatt")
def interleaved_matmul_selfatt_valatt(
    queries_keys_values: Array[A],
    attention: Array[A],
    heads: int,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the output of multi-head self-attention: `attention @ values` for each head.

    Storage types: dense only.

    Args:
        queries_keys_values: The projections, of shape `(length, batch, heads * 3 * width)`. The
            last axis holds the first head's query, key and value, then the second head's, and so
            on.
        attention: The weights after softmax, of shape `(batch * heads, length, length)`.
        heads: The number of attention heads.

    Returns:
        The heads side by side, of shape `(length, batch, heads * width)`.
    """
    return _values(queries_keys_values, attention, params=(heads, 3), out=out)


@public("attention_values", "_contrib_interleaved_matmul_encdec_valatt")
def interleaved_matmul_encdec_valatt(
    keys_values: Array[A],
    attention: Array[A],
    heads: int,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the output of multi-head cross-attention: `attention @ values` for each head.

    Storage types: dense only.

    Args:
        keys_values: The encoder's projections, of shape `(key_length, batch, heads * 2 * width)`.
            The last axis holds the first head's key and value, then the second head's, and so on.
        attention: The weights after softmax, of shape `(batch * heads, query_length, key_length)`.
        heads: The number of attention heads.

    Returns:
        The heads side by side, of shape `(query_length, batch, heads * width)`.
    """
    return _values(keys_values, attention, params=(heads, 2), out=out)


def _width(x: Shaped, heads: int, parts: int) -> int:
    if x.ndim != 3 or not x.shape[2] or x.shape[2] % (as_int(heads, "heads", least=1) * parts):
        raise ValueError(f"{x.shape} is not (length, batch, {heads} heads * {parts} * width)")
    return x.shape[2] // (heads * parts)


def _parts(x: Buffer, heads: int, parts: int) -> list[Buffer]:
    """Views of a projection's parts, each (batch * heads, length, width)."""
    split = x.reshape(len(x), x.shape[1] * heads, parts, _width(x, heads, parts))
    return [split[:, :, part].swapaxes(0, 1) for part in range(parts)]


def _interleaved(xp: Xp, parts: Sequence[Buffer], heads: int) -> Buffer:
    """The reverse of `_parts`."""
    count, length, width = parts[0].shape
    joined = xp.empty((length, count, len(parts), width), parts[0].dtype)
    for place, part in enumerate(parts):
        joined[:, :, place] = part.swapaxes(0, 1)
    return joined.reshape(length, count // heads, heads * len(parts) * width)


def _queries_and_keys(queries: Buffer | None, packed: Buffer, heads: int) -> list[Buffer]:
    if queries is None:
        return _parts(packed, heads, 3)[:2]
    return [_parts(queries, heads, 1)[0], _parts(packed, heads, 2)[0]]


def _scores_shape(queries: Shaped | None, packed: Shaped, heads: int) -> Shape:
    return packed.shape[1] * heads, (queries or packed).shape[0], packed.shape[0]


@builtin("attention_scores", _scores_shape, dtypes="float", optional=(0,), fusion=Fusion.AT_OUTPUT)
def _scores(xp: Xp, queries: Buffer | None, packed: Buffer, heads: int) -> Buffer:
    q, k = _queries_and_keys(queries, packed, heads)
    return multiply(xp, q / math.sqrt(q.shape[2]), transposed(k))


@_scores.check
def _check_scores(queries: Shaped | None, packed: Shaped, heads: int) -> tuple[int]:
    width = _width(packed, heads, 3 if queries is None else 2)
    if queries is not None and queries.shape[1:] != (packed.shape[1], heads * width):
        raise ValueError(f"queries must be (length, {packed.shape[1]}, {heads * width})")
    return (int(heads),)


@_scores.backward(saves=(0, 1))
def _backward_scores(
    xp: Xp, wrt: Wrt, dy: Buffer, queries: Buffer | None, packed: Buffer, heads: int
) -> Gradients:
    (q, k), dy = _queries_and_keys(queries, packed, heads), xp.ascontiguousarray(dy)
    root = math.sqrt(q.shape[2])
    dq, dk = multiply(xp, dy, k) / root, multiply(xp, transposed(dy), q) / root
    dv = xp.zeros_like(dk)
    if queries is None:
        return None, _interleaved(xp, [dq, dk, dv], heads)
    return _interleaved(xp, [dq], heads), _interleaved(xp, [dk, dv], heads)


@builtin(
    "attention_values",
    lambda packed, weights, heads, parts: (
        weights.shape[1],
        packed.shape[1],
        packed.shape[2] // parts,
    ),
    dtypes="float",
)
def _values(xp: Xp, packed: Buffer, weights: Buffer, heads: int, parts: int) -> Buffer:
    return _interleaved(xp, [multiply(xp, weights, _parts(packed, heads, parts)[-1])], heads)


@_values.check
def _check_values(packed: Shaped, weights: Shaped, heads: int, parts: int) -> tuple[int, int]:
    _width(packed, heads, parts)
    length, batch, _ = packed.shape
    if weights.ndim != 3 or weights.shape[::2] != (batch * heads, length):
        raise ValueError(f"attention must be ({batch * heads}, queries, {length})")
    return int(heads), parts


@_values.backward(saves=(0, 1))
def _backward_values(
    xp: Xp, wrt: Wrt, dy: Buffer, packed: Buffer, weights: Buffer, heads: int, parts: int
) -> Gradients:
    (dy,), dpacked = _parts(xp.ascontiguousarray(dy), heads, 1), None
    if wrt[0]:
        dv = multiply(xp, transposed(weights), dy)
        dpacked = _interleaved(xp, [*[xp.zeros_like(dv)] * (parts - 1), dv], heads)
    return dpacked, wrt[1] and multiply(xp, dy, transposed(_parts(packed, heads, parts)[-1]))
