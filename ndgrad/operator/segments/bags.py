"""Pooling bags of rows from embedding tables."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core import canonical
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import RowSparse, Storage
from ndgrad.core.tape import Source, Wrt
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.backward import CHOICE, INPUTS, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Params
from ndgrad.operator.kernels import runs
from ndgrad.operator.kernels.bags import Bags, bag_gradients, bag_sums
from ndgrad.operator.kernels.rows import summed
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public
from ndgrad.operator.segments.reducing import MODES
from ndgrad.operator.sparse_sources import handed_over
from ndgrad.operator.updates.backlog import with_current_bags

__all__ = ["embedding_bag"]


class _Options(NamedTuple):
    mode: str
    padding_idx: int | None
    sparse_grad: bool
    dtype: DType  # of the result


@public("embedding_bag")
def embedding_bag(
    ids: Array[A],
    offsets: Array[A],
    weight: Array[A],
    mode: str = "sum",
    per_sample_weights: Array[A] | None = None,
    padding_idx: int | None = None,
    sparse_grad: bool = False,
    out_dtype: DTypeLike | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Look up bags of rows in an embedding table, and reduce each bag to one row.

    Row `b` of the result is the sum, mean or maximum of `weight[ids[offsets[b]:offsets[b + 1]]]`.
    An empty bag gives zeros.

    Storage types: `weight` may be row-sparse, and so may its gradient. The result is dense.

    Args:
        ids: The row numbers of all bags, in one vector. One that is out of range is refused.
        offsets: Where each bag starts in `ids`, and then `len(ids)`. It starts at 0, and has one
            more element than there are bags.
        weight: The table, of shape `(rows, width)`. float16 is computed in float32.
        mode: "sum", "mean" or "max".
        per_sample_weights: A factor for each id, in mode "sum".
        padding_idx: An id that is left out of its bag, and so out of the mean and the gradient.
        sparse_grad: Whether the table's gradient is computed as a row-sparse array, even if its
            gradient buffer is dense.
        out_dtype: The floating-point type of the result, if it should differ from the table's.

    Returns:
        An array of shape `(bags, width)`.

    Examples:
        >>> table, ids = mx.nd.array([[1, 2], [10, 20]]), mx.nd.array([0, 1, 1])
        >>> mx.nd.embedding_bag(ids, mx.nd.array([0, 2, 2, 3]), table).asnumpy()
        array([[11., 22.],
               [ 0.,  0.],
               [10., 20.]], dtype=float32)
    """
    params = mode, padding_idx, sparse_grad, out_dtype
    return pool_bags(ids, offsets, [weight], per_sample_weights, params, out)


def pool_bags(
    ids: Array[A],
    offsets: Array[A],
    tables: Sequence[Array[A]],
    per_sample_weights: Array[A] | None,
    params: Params,
    out: A | None = None,
) -> A:
    """`embedding_bag` on several tables, whose bags come table by table and end up side by side."""
    tables = with_current_bags(tables, ids, offsets)
    if per_sample_weights is None:
        return _bags(ids, offsets, *tables, params=params, out=out)
    return _weighted_bags(ids, offsets, per_sample_weights, *tables, params=params, out=out)


def _check(
    ids: Shaped,
    offsets: Shaped,
    tables: Sequence[Shaped],
    mode: str,
    padding_idx: int | None,
    sparse_grad: bool,
    out_dtype: DTypeLike | None,
) -> _Options:
    one_of(mode, MODES, "mode")
    if ids.ndim != 1 or offsets.ndim != 1 or not offsets.shape[0]:
        raise ValueError("ids and offsets must be vectors, and offsets must start with 0")
    if any(table.ndim != 2 for table in tables):
        raise ValueError("a table must have two axes")
    if padding_idx is not None:
        padding_idx, rows = as_int(padding_idx, "padding_idx"), min(x.shape[0] for x in tables)
        if not -rows <= padding_idx < rows:
            raise ValueError(f"padding_idx {padding_idx} is out of range for {rows} rows")
    dtype = as_dtype(out_dtype, tables[0].dtype)
    if dtype.kind != "f":
        raise TypeError(f"needs a floating-point dtype, not {dtype}")
    return _Options(mode, padding_idx, bool(sparse_grad), dtype)


def _result_type(offsets: Shaped, tables: Sequence[Shaped], dtype: DType) -> Typed:
    return Typed(((offsets.shape[0] - 1) // len(tables), sum(x.shape[1] for x in tables)), dtype)


def _checked_bags(xp: Xp, ids: Buffer, offsets: Buffer, shapes: Sequence[Shape]) -> Bags:
    whole = canonical.as_indices(xp, ids, "ids")
    starts = canonical.as_indices(xp, offsets, "offsets")
    ids, starts = whole.copy() if whole is ids else whole, starts.copy()
    bounds = table_bounds(xp, starts, len(shapes), len(ids))
    parts = [ids[first:last] for first, last in itertools.pairwise(bounds)]
    used = [number for number, part in enumerate(parts) if len(part)]
    if used:  # seen as unsigned, a negative id is huge
        peaks = xp.concatenate([parts[i].view(np.uint64).max(keepdims=True) for i in used])
        for i, peak in zip(used, backend_of(xp).download(peaks).tolist(), strict=True):
            if peak >= shapes[i][0]:
                canonical.check_range(
                    parts[i], shapes[i][0], f"table {i}: " * (len(parts) > 1) + "id"
                )
    return Bags(ids, starts, bounds, shapes)


def table_bounds(xp: Xp, offsets: Buffer, tables: int, count: int) -> list[int]:
    """Where each table's ids start among all `count`, and then the end. It refuses bad offsets."""
    if not len(offsets) or (len(offsets) - 1) % tables:
        raise ValueError(
            f"offsets has {len(offsets)} entries, but needs one for each bag of each of the "
            f"{tables} tables, and one more"
        )
    places = xp.arange(tables + 1) * ((len(offsets) - 1) // tables)
    bounds: list[int] = backend_of(xp).download(offsets[places]).tolist()
    if bounds[0] != 0 or bounds[-1] != count:
        raise ValueError(
            f"offsets must run from 0 to the number of ids, {count}, not from {bounds[0]} to "
            f"{bounds[-1]}; it has one more entry than there are bags"
        )
    if (offsets[1:] < offsets[:-1]).any().item():
        raise ValueError("offsets must not decrease")
    return bounds


def _without_padding(xp: Xp, bags: Bags, padding_idx: int) -> tuple[Bags, Buffer]:
    """The bags without that id, and the positions of the ids that are left."""
    spans = zip(itertools.pairwise(bags.bounds), bags.shapes, strict=True)
    stays = [bags.ids[first:last] != padding_idx % shape[0] for (first, last), shape in spans]
    kept = xp.flatnonzero(xp.concatenate(stays))
    offsets = xp.searchsorted(kept, bags.offsets)
    bounds = table_bounds(xp, offsets, len(stays), len(kept))
    return Bags(bags.ids[kept], offsets, bounds, bags.shapes), kept


def _dense_tables(
    xp: Xp, tables: Sequence[Buffer | RowSparse], bags: Bags
) -> tuple[Sequence[Buffer], Bags]:
    """In place of a row-sparse table, its rows that are in use."""
    dense = [table for table in tables if not isinstance(table, RowSparse)]
    if len(dense) == len(tables):
        return dense, bags
    dense, ids = [], []
    for table, (entries, _, _) in zip(tables, bags.by_table(), strict=True):
        own = bags.ids[entries]
        if isinstance(table, RowSparse):
            distinct, own = xp.unique(own, return_inverse=True)
            table = table.take(xp, distinct)
        dense.append(table)
        ids.append(own)
    return dense, bags._replace(ids=xp.concatenate(ids), shapes=[x.shape for x in dense])


def _pool(
    xp: Xp,
    ids: Buffer,
    offsets: Buffer,
    weights: Buffer | None,
    tables: Sequence[Buffer | RowSparse],
    options: _Options,
) -> Kept:
    """It keeps the bags, the positions of their ids if some were padding, and any maxima's."""
    bags, kept = _checked_bags(xp, ids, offsets, [table.shape for table in tables]), None
    if options.padding_idx is not None:
        bags, kept = _without_padding(xp, bags, options.padding_idx)
    dense, local = _dense_tables(xp, tables, bags)
    if options.mode != "max":
        factors = _factors(xp, bags, weights, kept, options)
        return Kept(bag_sums(xp, dense, local, factors, options.dtype), (*bags, kept, None))
    found = [
        runs.run_maxima(xp, table, local.ids[entries], starts)
        for table, (entries, starts, _) in zip(dense, local.by_table(), strict=True)
    ]
    y, winners = (xp.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
    return Kept(y.astype(options.dtype, copy=False), (*bags, kept, winners))


def _factors(
    xp: Xp, bags: Bags, weights: Buffer | None, kept: Buffer | None, options: _Options
) -> Buffer | None:
    if options.mode == "mean":
        return runs.mean_weights(xp, bags.ids, bags.offsets, options.dtype)[:, 0]
    return weights if weights is None or kept is None else weights[kept]


def _table_gradients(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    bags: Bags,
    factors: Buffer | None,
    winners: Buffer | None,
    sparse_grad: bool,
) -> list[Storage | None]:
    wanted = next(filter(None, wrt), None)
    if wanted is None:
        return [None] * len(wrt)
    if winners is None:
        found = bag_gradients(xp, dy, bags, factors, wanted.dtype)
    else:
        found = []
        for entries, _, columns in bags.by_table():
            distinct, slots = xp.unique(bags.ids[entries], return_inverse=True)
            sums = runs.maxima_gradient(
                xp, dy[:, columns], winners[:, columns], slots, len(distinct)
            )
            found.append((sums, distinct))

    def placed(table: Source, sums: Buffer, distinct: Buffer) -> Storage:
        if table.stype != "default" or (sparse_grad and table.may_be_sparse):
            return handed_over(table, RowSparse(sums, distinct, table.shape))
        return summed(xp, sums.astype(table.dtype, copy=False), distinct, table.shape, table.out)

    return [table and placed(table, *rows) for table, rows in zip(wrt, found, strict=True)]


_Kept = tuple[Buffer, Buffer, Sequence[int], Sequence[Shape], Buffer | None, Buffer | None]
_ATTRIBUTES = ("mode", "padding_idx", "sparse_grad", "out_dtype")


@builtin(
    "embedding_bag",
    lambda inputs, options: _result_type(inputs[1], inputs[2:], options.dtype),
    dtypes="float",
    indices=(0, 1),
    variadic=True,
    attributes=_ATTRIBUTES,
)
def _bags(xp: Xp, inputs: list[Buffer], options: _Options) -> Kept:
    return _pool(xp, inputs[0], inputs[1], None, inputs[2:], options)


_bags.check(lambda inputs, *params: (_check(inputs[0], inputs[1], inputs[2:], *params),))
_bags.route("default", "default", "not_csr", ..., gives="default")(_bags.kernel)


@_bags.backward(saves=(CHOICE,))
def _backward_bags(xp: Xp, wrt: Wrt, dy: Buffer, saved: _Kept, options: _Options) -> Gradients:
    bags = Bags(*saved[:4])
    factors = _factors(xp, bags, None, None, options)
    tables = _table_gradients(xp, wrt[2:], dy, bags, factors, saved[5], options.sparse_grad)
    return [None, None, *tables]


# Only this form keeps the tables for its backward pass, so the other allows them to be written.
@builtin(
    "embedding_bag",
    lambda inputs, options: _result_type(inputs[1], inputs[3:], options.dtype),
    dtypes="float",
    indices=(0, 1, 2),
    variadic=True,
    attributes=_ATTRIBUTES,
    variant="weighted",
)
def _weighted_bags(xp: Xp, inputs: list[Buffer], options: _Options) -> Kept:
    return _pool(xp, inputs[0], inputs[1], inputs[2], inputs[3:], options)


@_weighted_bags.check
def _check_weighted(inputs: list[Shaped], *params: object) -> tuple[_Options]:
    ids, offsets, weights, *tables = inputs
    options = _check(ids, offsets, tables, *params)  # type: ignore[arg-type]
    if options.mode != "sum":
        raise ValueError(f"per_sample_weights need mode 'sum', not {options.mode!r}")
    if weights.shape != ids.shape or weights.dtype.kind != "f":
        raise ValueError("per_sample_weights must be a vector of floats, with one for each id")
    return (options,)


_weighted_bags.route(*["default"] * 3, "not_csr", ..., gives="default")(_weighted_bags.kernel)


@_weighted_bags.backward(saves=(INPUTS, CHOICE))
def _backward_weighted_bags(
    xp: Xp, wrt: Wrt, dy: Buffer, inputs: list[Buffer], saved: _Kept, options: _Options
) -> Gradients:
    bags, kept, weights = Bags(*saved[:4]), saved[4], inputs[2]
    factors = _factors(xp, bags, weights, kept, options)
    tables = _table_gradients(xp, wrt[3:], dy, bags, factors, None, options.sparse_grad)
    if wrt[2] is None:
        return [None, None, None, *tables]
    dense, local = _dense_tables(xp, inputs[3:], bags)
    parts = []
    for table, (entries, starts, columns) in zip(dense, local.by_table(), strict=True):
        ids = local.ids[entries]
        if table.dtype != dy.dtype:
            table, ids = table[ids].astype(dy.dtype), xp.arange(len(ids))
        parts.append(runs.run_products(xp, dy[:, None, columns], table[:, None], ids, starts)[:, 0])
    slopes = xp.concatenate(parts)
    return [
        None,
        None,
        slopes if kept is None else summed(xp, slopes, kept, weights.shape),
        *tables,
    ]


_backward_weighted_bags.route("default", "not_csr", ..., gives="default")(
    _backward_weighted_bags.kernel
)
