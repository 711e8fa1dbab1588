"""Products of matrices of any storage types, with either one transposed.

Every operand, and the product, is seen as a block: the rows and columns that are not empty. So
all combinations of operands come down to three: CSR by CSR, CSR by dense, and dense by dense.
"""

from __future__ import annotations

from typing import NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, convert, to_dense
from ndgrad.core.tape import Source, Wrt
from ndgrad.operator.kernels.matmul import multiply
from ndgrad.operator.kernels.runs import run_products
from ndgrad.operator.linalg import csr
from ndgrad.operator.routes import fallback_refusal
from ndgrad.operator.sparse_sources import announce_full_gradient, fixed_pattern


class _Block(NamedTuple):
    """A matrix that is zero but for `core` at these sorted rows and columns. None means all."""

    core: Buffer | Csr
    rows: Buffer | None = None
    columns: Buffer | None = None

    def transposed(self) -> _Block:
        assert not isinstance(self.core, Csr)
        return _Block(self.core.T, self.columns, self.rows)


def product(
    xp: Xp, a: Storage, b: Storage, transpose_a: bool, transpose_b: bool, stype: str
) -> Storage:
    """The product of two matrices, with the storage type `stype`."""
    shape = a.shape[1 if transpose_a else 0], b.shape[0 if transpose_b else 1]
    return _placed(xp, _product(xp, a, b, transpose_a, transpose_b, stype), shape, stype, None)


def product_gradients(
    xp: Xp, wrt: Wrt, dy: Storage, a: Storage, b: Storage, transpose_a: bool, transpose_b: bool
) -> tuple[Storage | None, Storage | None]:
    """The wanted gradients of `product`, each sparse if it is and its array would have it so."""

    def gradient(
        source: Source | None, shape: Shape, x: Storage, y: Storage, flip_x: bool, flip_y: bool
    ) -> Storage | None:
        if source is None:
            return None
        pattern = fixed_pattern(source)
        if isinstance(pattern, Csr) and not isinstance(x, Csr) and not isinstance(y, Csr):
            return _sampled(xp, pattern, _block(xp, x, flip_x), _block(xp, y, flip_y))
        is_full = not isinstance(x, Sparse) and not isinstance(y, Sparse)
        if is_full and source.stype == "csr" and fallback_refusal([source.spec]):
            announce_full_gradient(xp, source)  # which refuses, before the product is made
        block = _product(xp, x, y, flip_x, flip_y, source.stype)
        if block.rows is None and block.columns is None and not isinstance(block.core, Csr):
            return block.core
        out = source.out if source.shape == shape else None
        return _placed(xp, block, shape, source.stype, out)

    for_a = (b, dy, transpose_b, True) if transpose_a else (dy, b, False, not transpose_b)
    for_b = (dy, a, True, transpose_a) if transpose_b else (a, dy, not transpose_a, False)
    return gradient(wrt[0], a.shape, *for_a), gradient(wrt[1], b.shape, *for_b)


def _block(xp: Xp, x: Storage, transpose: bool) -> _Block:
    if isinstance(x, Csr):
        return _Block(*csr.transposed_columns(xp, x)) if transpose else _Block(x)
    block = _Block(x.data, x.indices) if isinstance(x, Sparse) else _Block(x)
    return block.transposed() if transpose else block


def _product(
    xp: Xp, a: Storage, b: Storage, transpose_a: bool, transpose_b: bool, stype: str
) -> _Block:
    if isinstance(b, Csr) and not isinstance(a, Csr):
        return _product(xp, b, a, not transpose_b, not transpose_a, stype).transposed()
    left, rows, left_inner = _block(xp, a, transpose_a)
    right, right_inner, columns = _block(xp, b, transpose_b)
    if right_inner is not None and len(right_inner) == b.shape[1 if transpose_b else 0]:
        right_inner = None

    if isinstance(left, Csr):
        if right_inner is not None:
            left = csr.only_columns(xp, left, right_inner)
        if rows is None and stype != "default":
            left, rows = csr.filled_rows(xp, left)
        if isinstance(right, Csr):
            return _Block(csr.times_csr(xp, left, right), rows, columns)
        return _Block(csr.times_dense(xp, left, right), rows, columns)
    assert not isinstance(right, Csr)

    return _Block(multiply(xp, *_meeting(xp, left, left_inner, right, right_inner)), rows, columns)


def _meeting(
    xp: Xp, left: Buffer, left_inner: Buffer | None, right: Buffer, right_inner: Buffer | None
) -> tuple[Buffer, Buffer]:
    """Two dense cores, with only the inner positions that both have."""
    if left_inner is not None and right_inner is not None:
        right_inner, left_inner = csr.locate(xp, left_inner, right_inner)
    return (
        left if right_inner is None else left[:, right_inner],
        right if left_inner is None else right[left_inner],
    )


def _sampled(xp: Xp, pattern: Csr, a: _Block, b: _Block) -> Csr:
    """The product of two blocks with dense cores, at the entries of `pattern` alone."""
    left, right = a.core, b.core
    assert not isinstance(left, Csr) and not isinstance(right, Csr)
    left, right = _meeting(xp, left, a.columns, right, b.rows)
    if a.rows is not None:
        left = to_dense(xp, RowSparse(left, a.rows, (pattern.shape[0], left.shape[1])))
    right, picks = right.T, pattern.indices
    if b.columns is not None:  # a row of zeros stands for all that are missing
        found, slots = csr.locate(xp, picks, b.columns)
        picks = xp.full(len(picks), len(right), picks.dtype)
        picks[found], right = (
            slots,
            xp.concatenate([right, xp.zeros((1, left.shape[1]), left.dtype)]),
        )
    values = run_products(xp, left[:, None], right[:, None], picks, pattern.indptr)
    return pattern.with_data(values.reshape(-1))


def _placed(xp: Xp, block: _Block, shape: Shape, stype: str, out: Buffer | None) -> Storage:
    """The whole matrix, as `stype`. A dense one may be written into `out`."""
    core, rows, columns = block
    if stype == "csr" or isinstance(core, Csr):
        data, indices, indptr = convert(xp, core, "csr").parts
        if columns is not None:
            indices = columns[indices]
        if rows is not None:
            lengths = xp.zeros(shape[0] + 1, indptr.dtype)
            lengths[rows + 1] = indptr[1:] - indptr[:-1]
            indptr = xp.cumsum(lengths, out=lengths)
        return convert(xp, Csr(data, indices, indptr, shape), stype)
    if stype == "row_sparse" and rows is not None:
        dense = _placed(xp, _Block(core, None, columns), (len(rows), shape[1]), "default", None)
        return RowSparse(xp.ascontiguousarray(dense), rows, shape)
    if rows is None and columns is None:
        return convert(xp, core, stype)

    if out is None:
        out = xp.zeros(shape, core.dtype)
    else:
        out.fill(0)
    if columns is None:
        out[rows] = core
    else:
        out[slice(None) if rows is None else rows[:, None], columns] = core
    return convert(xp, out, stype)
