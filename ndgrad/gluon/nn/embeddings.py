"""Layers for categorical features: bags from many tables, and a table for any keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.core import canonical
from ndgrad.core.backend import Buffer
from ndgrad.core.capture import replayed
from ndgrad.core.errors import naming as reported_as
from ndgrad.core.numpy_mode import as_active
from ndgrad.gluon.block import Block
from ndgrad.gluon.hashed_parameters import HashedKeys, HashedRows
from ndgrad.gluon.nn.layer import Naming, refuse_symbol
from ndgrad.gluon.vocabulary import Vocabulary
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.world import job
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.segments.bags import pool_bags, table_bounds
from ndgrad.operator.segments.reducing import MODES

__all__ = ["EmbeddingBags", "HashEmbedding"]


class EmbeddingBags(Block):
    """Looks up a bag of rows for each example in each of many tables, and pools every bag.

    All tables are read in one kernel. Call it with `(ids, offsets)`, and perhaps
    `per_sample_weights`. The bags come table by table: bag `t * batch + b` is that of example `b`
    in table `t`. An empty bag gives zeros. The layer has no graph, so it cannot be exported.

    Shapes:
        - Input: a vector of `ids`, and `len(tables) * batch + 1` `offsets` into it.
        - Output: `(batch, sum of the widths)`, with the tables side by side.
        - `weights[t]`: `tables[t]`.

    Args:
        tables: The `(rows, width)` of each table.
        mode: How a bag is pooled: "sum", "mean" or "max".
        dtype: The dtype of the tables. float16 is computed in float32.
        weight_initializer: The initializer of the tables. By default it is the one given to
            `initialize`.
        sparse_grad: Whether the gradients are row-sparse, holding only the rows in use.
        sharded: Whether to divide each table's rows among the ranks of the MPI job, as
            `ShardedEmbedding` does. It needs `sparse_grad`.
        out_dtype: The dtype of the output; by default that of the tables.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> bags = mx.gluon.nn.EmbeddingBags([(10, 2), (5, 1)], weight_initializer="ones")
        >>> bags.initialize()
        >>> bags(mx.nd.array([9, 3, 3, 4]), mx.nd.array([0, 1, 3, 3, 4])).asnumpy()
        array([[1., 1., 0.],
               [2., 2., 1.]], dtype=float32)
    """

    def __init__(
        self,
        tables: Sequence[tuple[int, int]],
        mode: str = "sum",
        dtype: DTypeLike = "float32",
        weight_initializer: InitializerLike = None,
        sparse_grad: bool = True,
        sharded: bool = False,
        out_dtype: DTypeLike | None = None,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        with reported_as("EmbeddingBags"):
            one_of(mode, MODES, "mode")
            if not len(tables) or any(np.shape(table) != (2,) for table in tables):
                raise ValueError("tables must list the (rows, width) of one table or more")
            if sharded and not sparse_grad:
                raise ValueError("a sharded table has a sparse gradient")
            shapes = [
                (as_int(rows, "rows", 1), as_int(width, "width", 1)) for rows, width in tables
            ]
        self._sharded, self._options = sharded, (mode, None, sparse_grad, out_dtype)
        self.weights = [
            self.params.get(
                f"table{number}_weight",
                shape=shape,
                dtype=dtype,
                init=weight_initializer,
                stype="row_sparse" if sharded else "default",
                grad_stype="row_sparse" if sparse_grad else "default",
            )
            for number, shape in enumerate(shapes)
        ]
        for number, weight in enumerate(self.weights):
            setattr(self, f"weight{number}", weight)
            if sharded:
                weight._join(job())

    def forward(
        self, ids: NDArray, offsets: NDArray, per_sample_weights: NDArray | None = None
    ) -> NDArray:
        """Pool the bags, and return an array of shape `(batch, sum of the widths)`.

        Args:
            ids: The row numbers of all bags, in one vector. Each counts within its own table.
            offsets: Where each bag starts in `ids`, and then `len(ids)`.
            per_sample_weights: A factor for each id, in mode "sum".
        """
        refuse_symbol(self, ids)
        if self._sharded:
            tables = self._pull(ids, offsets)
        else:
            tables = [weight.data(getattr(ids, "context", None)) for weight in self.weights]
        return pool_bags(ids, offsets, tables, per_sample_weights, self._options)

    @replayed
    def _pull(self, ids: NDArray, offsets: NDArray) -> list[NDArray]:
        with reported_as("EmbeddingBags"):
            starts = canonical.as_indices(np, offsets.asnumpy(), "offsets")
            bounds = table_bounds(np, starts, len(self.weights), len(ids))
        spans = zip(self.weights, bounds, bounds[1:], strict=False)
        return [weight.row_sparse_data(ids[first:last]) for weight, first, last in spans]

    def __repr__(self) -> str:
        return f"EmbeddingBags({[weight.shape for weight in self.weights]}, {self._options[0]})"


class _UnlessEvicted(autograd.Function):
    """Keeps a key's gradient from the key that has since taken its row."""

    def __init__(self, vocabulary: Vocabulary, keys: Buffer, rows: Buffer) -> None:
        super().__init__()
        self._vocabulary, self._keys, self._rows = vocabulary, keys, rows

    def forward(self, x: NDArray) -> NDArray:  # type: ignore[override]
        return x

    def backward(self, dy: NDArray) -> NDArray:  # type: ignore[override]
        stays = self._vocabulary.find(self._keys) == self._rows
        if stays.all():
            return dy
        return dy * nd.array(stays.reshape(*dy.shape[:-1], 1), dy.context, dy.dtype)


class HashEmbedding(Block):
    """An embedding table that grows: each int64 key that it meets in training gets its own row.

    No two keys share a row, and a key with no row gives zeros. In prediction, or while
    `weight.grad_req` is "null", a call changes nothing. The state of a `Trainer`'s optimizer grows
    with the table, and starts anew for a new key. The layer has no graph, so it cannot be exported;
    `save_parameters` saves its keys and rows.

    Shapes:
        - Input: keys of any shape.
        - Output: that shape, and then `width`.
        - `weight`: `(rows, width)`, with a row for each of `keys` and then spare rows. Its gradient
          is row-sparse.

    Args:
        width: The length of each row.
        capacity: The most rows; by default there is no limit. Once it is reached, a new key takes
            the row that training used least recently. One call may not need more rows than this.
        min_count: How often a key must occur in training before it gets a row.
        dtype: The dtype of the rows.
        weight_initializer: The initializer of new rows. By default it is the one given to
            `initialize`.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> table = mx.gluon.nn.HashEmbedding(2, weight_initializer="ones")
        >>> table.initialize()
        >>> with mx.autograd.record():
        ...     rows = table(mx.nd.array([-(2**62), 7], dtype="int64"))
        >>> table(mx.nd.array([7, 8])).asnumpy()
        array([[1., 1.],
               [0., 0.]], dtype=float32)
    """

    def __init__(
        self,
        width: int,
        capacity: int | None = None,
        min_count: int = 1,
        dtype: DTypeLike = "float32",
        weight_initializer: InitializerLike = None,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(**naming)
        with reported_as("HashEmbedding"):
            width, min_count = as_int(width, "width", 1), as_int(min_count, "min_count", 1)
            capacity = None if capacity is None else as_int(capacity, "capacity", 1)
            self.key_table = self.params._get_as(
                "keys", HashedKeys, Vocabulary(capacity, min_count)
            )
            self.weight = self.params._get_as(
                "weight", HashedRows, width, self.key_table, dtype, weight_initializer
            )
            shared = self.key_table.vocabulary
            settings = self.weight.width, shared.capacity, shared.min_count
            if settings != (width, capacity, min_count):
                raise ValueError("the shared table has another width, capacity or min_count")

    @property
    def keys(self) -> NDArray:
        """The keys that have rows, in the order of `weight.data()`, whose other rows are spare."""
        keys = self.key_table.vocabulary.keys
        return as_active(nd.array(keys, self.weight.list_ctx()[0], np.int64))

    @replayed
    def forward(self, keys: NDArray) -> NDArray:
        """Look up the row of each key. In training, new keys are given rows first.

        Args:
            keys: A dense array of whole numbers. Use int64: floats too large to be exact are
                refused.
        """
        refuse_symbol(self, keys)
        with reported_as("HashEmbedding"):
            flat = _as_keys(keys)
        vocabulary, ctx = self.key_table.vocabulary, keys.context
        weight = self.weight.rows_on(ctx)
        learns = autograd.is_training() and self.weight.grad_req != "null"
        rows = self.weight.admit(flat) if learns else vocabulary.find(flat)
        is_known = rows >= 0
        if is_known.all():
            y = nd.Embedding(nd.array(rows.reshape(keys.shape), ctx, np.int64), weight)
        else:  # each key is a bag, which is empty if it has no row
            ids = nd.array(rows[is_known], ctx, np.int64)
            offsets = nd.array(np.append(0, is_known.cumsum()), ctx, np.int64)
            y = nd.reshape(nd.embedding_bag(ids, offsets, weight), (*keys.shape, -1))
        if vocabulary.capacity is None or not autograd.is_recording():
            return y
        return _UnlessEvicted(vocabulary, flat, rows)(y)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"HashEmbedding({len(self.key_table.vocabulary)} keys -> {self.weight.width})"


def _as_keys(keys: NDArray) -> Buffer:
    if not isinstance(keys, NDArray) or keys.stype != "default":
        raise TypeError("keys must be a dense NDArray")
    values = keys.asnumpy().ravel()
    if (
        values.dtype.kind == "f"
        and not (np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)).all()
    ):
        raise ValueError(f"{values.dtype} cannot tell keys of this size apart; pass dtype='int64'")
    return canonical.as_indices(np, values, "keys")
