"""Embeddings, and other ways to choose entries."""

from __future__ import annotations

from ndgrad.core.dtypes import FLOAT32, INT64, Shape, as_dtype
from ndgrad.graph.onnx.builder import Size, Value
from ndgrad.graph.onnx.table import converts


def _valid(indices: Value, size: Size, mode: str) -> Value:
    """As int64. In the other modes, a runtime refuses those out of range."""
    ids = indices.cast(INT64)
    if mode == "clip":
        return ids.op("Clip", 0, size - 1 if isinstance(size, int) else (size - 1).at(0, 0))
    return ids % size if mode == "wrap" else ids


@converts("take")
def _take(x: Value, indices: Value, *, axis: int, mode: str) -> Value:
    return x.op("Gather", _valid(indices, x.size(axis), mode), axis=axis)


@converts("Embedding", "_contrib_SparseEmbedding")
def _embedding(ids: Value, table: Value) -> Value:
    return _take(table, ids, axis=0, mode="clip")


@converts("pick")
def _pick(x: Value, index: Value, *, axis: int | None, keepdims: bool, mode: str) -> Value:
    axis = -1 if axis is None else axis
    sizes = x.sizes
    sizes[axis] = 1
    y = x.op("GatherElements", _valid(index, x.size(axis), mode).reshape(sizes), axis=axis)
    return y if keepdims else y.op("Squeeze", [axis])


@converts("batch_take")
def _batch_take(x: Value, indices: Value) -> Value:
    return _pick(x, indices, axis=-1, keepdims=True, mode="clip").reshape(indices.sizes)


@converts("one_hot")
def _one_hot(
    indices: Value, *, depth: int, on_value: float, off_value: float, dtype: str | None
) -> Value:
    builder = indices.builder
    hits = indices.cast(INT64).unsqueeze(-1).op("Equal", builder.arange(depth))
    return hits.where(builder.value(on_value, as_dtype(dtype, FLOAT32)), off_value)


def _coordinates(indices: Value) -> Value:
    return indices.cast(INT64).moveaxis(0, -1)


@converts("gather_nd")
def _gather_nd(x: Value, indices: Value) -> Value:
    return x.op("GatherND", _coordinates(indices))


@converts("scatter_nd")
def _scatter_nd(x: Value, indices: Value, *, shape: Shape) -> Value:
    return x.builder.full(shape, 0, x.dtype).op("ScatterND", _coordinates(indices), x)


@converts("_contrib_index_copy")
def _index_copy(x: Value, indices: Value, rows: Value) -> Value:
    return x.op("ScatterND", indices.cast(INT64).unsqueeze(1), rows)


@converts("where")
def _where(condition: Value, x: Value, y: Value) -> Value:
    chosen = condition.cast(bool)
    return (chosen.along(0, x.ndim) if condition.ndim == 1 else chosen).where(x, y)


@converts("_contrib_boolean_mask")
def _boolean_mask(x: Value, index: Value, *, axis: int) -> Value:
    return x.op("Compress", index.cast(bool), axis=axis)
