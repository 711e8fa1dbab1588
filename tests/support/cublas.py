"""A test double for the one cuBLAS routine that ndgrad calls itself, as NVIDIA documents it."""

import ctypes

import numpy as np

from tests.support.cupy_rules import require

DATA_TYPES = {0: "float32", 1: "float64", 2: "float16"}
# By compute type: the dtype of the sums and of alpha and beta, and the pairs of factor and result.
COMPUTE_TYPES = {
    68: ("float32", {("float32", "float32"), ("float16", "float16"), ("float16", "float32")}),
    70: ("float64", {("float64", "float64")}),
}
NO_REDUCED_PRECISION_REDUCTION = 16


def _stack(address, data_type, leading, step, rows, columns, count):
    """Matrices that are stored column by column."""
    require(rows <= leading < 2**31, f"a leading dimension of {leading} for {rows} rows")
    dtype = np.dtype(DATA_TYPES[data_type])
    span = (count - 1) * step + (columns - 1) * leading + rows
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
    strides = [each * dtype.itemsize for each in (step, 1, leading)]
    return np.ndarray((count, rows, columns), dtype, memory, strides=strides)


class Cublas:
    def __init__(self, note_work):
        self._mode, self._note_work = 0, note_work

    def create(self):
        return 1

    def destroy(self, handle):
        """There is nothing to free."""

    def setMathMode(self, handle, mode):
        self._mode = mode

    def gemmStridedBatchedEx(self, handle, flip_a, flip_b, m, n, k, alpha, *rest):
        beta, (count, compute_type, _) = rest[8], rest[13:]
        a = _stack(*rest[:4], *((k, m) if flip_a else (m, k)), count)
        b = _stack(*rest[4:8], *((n, k) if flip_b else (k, n)), count)
        c = _stack(*rest[9:13], m, n, count)
        real, pairs = COMPUTE_TYPES[compute_type]
        require(a.dtype == b.dtype and (a.dtype.name, c.dtype.name) in pairs, "unsupported types")
        require(count == 1 or c.strides[0], "the items' results overlap")
        if a.dtype == "float16":
            require(self._mode & NO_REDUCED_PRECISION_REDUCTION, "sums may be made in float16")
        scalar = np.ctypeslib.as_ctypes_type(real)
        alpha, beta = (scalar.from_address(address).value for address in (alpha, beta))
        a, b = (x.swapaxes(1, 2) if flip else x for x, flip in ((a, flip_a), (b, flip_b)))
        c[...] = alpha * (a.astype(real) @ b.astype(real)) + (beta * c if beta else 0)
        self._note_work("gemm", (a.dtype, c.dtype))
