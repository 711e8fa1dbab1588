"""Matrix products through cuBLAS. float16 uses the tensor cores, with sums in float32.

CuPy's own `matmul` copies transposed and broadcast stacks, and converts some float16 to float32.
cuBLAS can read them all where they lie.
"""

from __future__ import annotations

import functools
import threading
import weakref
from types import ModuleType
from typing import NamedTuple, cast

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, FLOAT64, Shape
from ndgrad.operator.cuda.launch import ELEMENTS
from ndgrad.operator.kernels.matmul import Factors
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

# From CUDA's library_types.h and cublas_api.h.
_DATA_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2}
_COMPUTE_TYPES = {FLOAT32: 68, FLOAT64: 70}
_DEFAULT_ALGORITHM, _NO_REDUCED_PRECISION_REDUCTION = -1, 16

_ZERO_AND_ONE = {dtype: np.array([0, 1], dtype) for dtype in _COMPUTE_TYPES}
_ADDRESSES = {
    dtype: (pair.ctypes.data, pair[1:].ctypes.data) for dtype, pair in _ZERO_AND_ONE.items()
}
MOST_ENTRIES = 2**31 - 1  # along one axis


class _Handles(threading.local):
    """Our own, one for each thread and card, because CuPy resets the math mode of its handles."""

    def __init__(self) -> None:
        self._made: dict[int, int] = {}

    def current(self, cuda: ModuleType) -> int:
        card = cuda.runtime.getDevice()
        if card not in self._made:
            self._made[card] = handle = cuda.cublas.create()
            weakref.finalize(threading.current_thread(), cuda.cublas.destroy, handle).atexit = False
            # Otherwise the parts of a split sum may be added up in float16.
            cuda.cublas.setMathMode(handle, _NO_REDUCED_PRECISION_REDUCTION)
        return self._made[card]


_handles = _Handles()


class _Matrices(NamedTuple):
    """How a stack lies, in entries."""

    transposed: int
    leading: int
    step: int


@functools.lru_cache(1024)
def _matrices(shape: Shape, strides: Shape, itemsize: int) -> _Matrices | None:
    """None if cuBLAS cannot read such a view."""
    step = strides[0] // itemsize if len(shape) == 3 and shape[0] > 1 else 0
    for transposed, (outer, inner) in enumerate(((-2, -1), (-1, -2))):
        leading = strides[outer] // itemsize if shape[outer] > 1 else shape[inner]
        is_dense = shape[inner] == 1 or strides[inner] == itemsize
        if is_dense and shape[inner] <= leading <= MOST_ENTRIES and step >= 0:
            return _Matrices(transposed, leading, step)
    return None


def _readable(xp: Xp, x: Buffer) -> tuple[Buffer, _Matrices]:
    if found := _matrices(x.shape, x.strides, x.itemsize):
        return x, found
    return _readable(xp, xp.ascontiguousarray(x))


class Gemm:
    """`out = a @ b`, or `out += a @ b`, for matrices or stacks of them. None may be empty.

    A lone matrix serves every item. `out` has dense rows, and may be float32 for float16 factors.
    """

    def __init__(self, xp: Xp, a: Buffer, b: Buffer, out: Buffer, add: bool = False) -> None:
        cuda, real = cast(ModuleType, xp).cuda, arithmetic_dtype(a.dtype)
        (a, left), (b, right) = _readable(xp, a), _readable(xp, b)
        result = _matrices(out.shape, out.strides, out.itemsize)
        assert result is not None and not result.transposed
        # cuBLAS counts columns first, so it is asked for the transpose: b.T @ a.T.
        sizes = right.transposed, left.transposed, b.shape[-1], *a.shape[-2:]
        self._run, self._head = cuda.cublas.gemmStridedBatchedEx, (_handles.current(cuda), *sizes)
        self._factors, self._count = _ADDRESSES[real], len(out) if out.ndim == 3 else 1
        self._arrays, self._add, self._compute = (a, b, out), add, _COMPUTE_TYPES[real]
        self._operands = _operand(b, right), _operand(a, left), _operand(out, result)

    def __call__(self, item: int | None = None) -> None:
        """Queue the products of all the items, or of one."""
        (b, b_step, b_form), (a, a_step, a_form), (c, c_step, c_form) = self._operands
        first, count = (0, self._count) if item is None else (item, 1)
        self._run(
            *self._head,
            *(self._factors[1], b + first * b_step, *b_form, a + first * a_step, *a_form),
            *(self._factors[self._add], c + first * c_step, *c_form),
            *(count, self._compute, _DEFAULT_ALGORITHM),
        )


def _operand(x: Buffer, stack: _Matrices) -> tuple[int, int, Shape]:
    """Its address, the bytes between its items, and what else cuBLAS is told of it."""
    address = x.data.ptr  # type: ignore[attr-defined]
    return address, stack.step * x.itemsize, (_DATA_TYPES[x.dtype], stack.leading, stack.step)


def _stack(xp: Xp, x: Buffer, lead: Shape) -> Buffer:
    if x.ndim > 2 and x.shape[:-2] != lead:
        x = xp.broadcast_to(x, lead + x.shape[-2:])
    return x.reshape(-1, *x.shape[-2:]) if x.ndim > 3 else x


@tuned
def product(xp: Xp, factors: Factors, bias: Buffer | None) -> Buffer | Declined:
    a, b, out = factors
    if a.dtype not in ELEMENTS or b.dtype != a.dtype or a.ndim < 2 or b.ndim < 2:
        return DECLINED
    if not b.size or max(*a.shape, *b.shape) > MOST_ENTRIES:
        return DECLINED
    lead = a.shape[:-2]
    if lead != b.shape[:-2]:
        lead = np.broadcast_shapes(lead, b.shape[:-2])
    if out is None:
        out = xp.empty((*lead, a.shape[-2], b.shape[-1]), a.dtype)
    elif out.dtype != a.dtype or not out.flags.c_contiguous:
        return DECLINED
    Gemm(xp, _stack(xp, a, lead), _stack(xp, b, lead), _stack(xp, out, lead))()
    if bias is not None:
        out += bias
    return out
