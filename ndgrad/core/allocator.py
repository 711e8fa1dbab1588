"""Host memory for large arrays: aligned to cache lines, and kept for reuse once it is freed."""

from __future__ import annotations

import ctypes
import math
import os
import platform
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_LARGEST_REUSED = 32 << 20  # the most that every glibc accepts
_MOST_KEPT = 512 << 20
LINE_BYTES = 64  # of a cache line
_LEAST_ALIGNED = 1 << 15  # entries; for fewer, aligning costs more than it saves


def _aligned(allocate: Callable[..., Any], shape: Sequence[int], dtype: DTypeLike) -> Any:
    """NumPy aligns to 16 bytes, so a wide vector would straddle two lines, and a row one extra."""
    count = math.prod(shape)
    if count < _LEAST_ALIGNED:
        return allocate(shape, dtype)
    memory = allocate(count + LINE_BYTES, dtype)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % LINE_BYTES // memory.itemsize
    return memory[first : first + count].reshape(shape)


def empty(shape: Sequence[int], dtype: DTypeLike) -> Any:
    """`np.empty`, starting on a cache line if it is large."""
    return _aligned(np.empty, shape, dtype)


def zeros(shape: Sequence[int], dtype: DTypeLike) -> Any:
    """`np.zeros`, starting on a cache line if it is large."""
    return _aligned(np.zeros, shape, dtype)


def keep_freed_memory() -> None:
    """Tell glibc to keep what one step frees for the next, unless the user has tuned it.

    By default it hands the top of the heap back at once, and a step's results then cost more in
    page faults than in arithmetic.
    """
    tuned = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES"} & set(os.environ)
    if not tuned and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        libc.mallopt(_TRIM_THRESHOLD, _MOST_KEPT)
