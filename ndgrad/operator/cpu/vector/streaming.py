"""Writing a result row by row at the speed of memory.

An ordinary store first reads its cache line. So the lines of a result are asked for early, and a
result too large to stay in the cache is written around it, which needs aligned addresses:

    for first, last in spans(out, begin, end):
        for at in range(first, last, LANES):
            put(out, at, last, values)
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from ndgrad.core.backend import Buffer
from ndgrad.operator.cpu.runtime.compiling import helper
from ndgrad.operator.cpu.vector.simd import LANES, emit_write, prefetch, primitive, store

AHEAD = 1024  # entries by which a request runs before the reading of a stream
_UNCACHED = 8 << 20  # bytes
_ALIGNMENT = 4 * LANES  # bytes
_WORD = ir.IntType(64)


@primitive(lambda array, at: types.int64)
def _address(builder: ir.IRBuilder, array: ir.Value, at: ir.Value) -> ir.Value:
    return builder.ptrtoint(builder.gep(array, [at]), _WORD)


@primitive(lambda array, at, end, values: types.none)
def _store_uncached(
    builder: ir.IRBuilder, array: ir.Value, at: ir.Value, end: ir.Value, values: ir.Value
) -> None:
    emit_write(builder, array, at, end, values, uncached=True)


@helper
def _is_uncached(out: Buffer) -> bool:
    return bool(out.nbytes >= _UNCACHED)


@helper
def spans(out: Buffer, begin: int, end: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """A range of `out`, cut where its addresses become aligned if that matters."""
    gap = -_address(out, begin) % _ALIGNMENT >> (2 if out.itemsize == 4 else 3)
    edge = min(end, begin + gap) if _is_uncached(out) else begin
    prefetch(out, end - 1)  # the ragged end is an ordinary store
    return (begin, edge), (edge, end)


@helper
def put(out: Any, at: int, end: int, values: Any) -> None:
    """`store`, for a result that is written once and in order."""
    if _is_uncached(out):
        if _address(out, at) % _ALIGNMENT == 0:
            _store_uncached(out, at, end, values)
            return
    else:
        prefetch(out, at + AHEAD)
    store(out, at, end, values)
