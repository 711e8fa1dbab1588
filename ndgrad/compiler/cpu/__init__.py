"""The host as a `Target`: kernels are printed for LLVM, and a schedule runs natively."""

from __future__ import annotations

import functools

from ndgrad.compiler.cpu.arithmetic import TYPES, check_map
from ndgrad.compiler.cpu.running import Native as load
from ndgrad.compiler.primitives import NotLowered
from ndgrad.core.dtypes import FLOAT32, DType, as_dtype
from ndgrad.operator.cpu.vector.simd import LANES, REGISTERS

__all__ = ["check_map", "dtypes", "load", "reduces", "stays_cached", "tile"]

dtypes = frozenset(map(as_dtype, TYPES))
reduces = True

_CACHED = 1 << 16  # float32s that the second-level cache holds beside a stream, in any layout


def stays_cached(entries: int) -> bool:
    return entries <= _CACHED


@functools.lru_cache(1024)
def tile(rows: int, columns: int, dtype: DType) -> tuple[int, int]:
    """The tile that fits the registers and takes the fewest cycles, its padding included."""
    if dtype != FLOAT32 or LANES < 8:
        raise NotLowered("only float32 products have tiles")

    def cycles(shape: tuple[int, int]) -> float:
        height, vectors = shape
        step = max(height * vectors / 2, (height + vectors) / 2, 2.5 * vectors, 4) + 1
        return -(-rows // height) * -(-columns // (vectors * LANES)) * step

    shapes = [(h, v) for h in (1, 2, 4, 6, 7, 8) for v in range(1, 5) if (h + 1) * v < REGISTERS]
    height, vectors = min(shapes, key=cycles)
    return height, vectors * LANES
