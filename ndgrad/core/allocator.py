"""Host memory for large arrays: aligned to cache lines, and kept for reuse once it is freed."""

from __future__ import annotations

import ctypes
import math
import os
import platform
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.backend import Buffer

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_LARGEST_REUSED = 32 << 20  # the most that every glibc accepts
_MOST_KEPT = 512 << 20
LINE_BYTES = 64  # of a cache line
LARGE = 1 << 15  # entries; for fewer, aligning and counting cost more than they save
_LASTING = 1 << 12  # of zeros, which weights, gradients and states start as


def _aligned(
    allocate: Callable[..., Any], shape: Sequence[int], dtype: DTypeLike, least: int
) -> Any:
    """NumPy aligns to 16 bytes, so a wide vector would straddle two lines, and a row one extra."""
    count = math.prod(shape)
    if count < least:
        return allocate(shape, dtype)
    memory = allocate(count + LINE_BYTES, dtype)
    if count >= LARGE:
        _heap.add(memory)
    first = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % LINE_BYTES // memory.itemsize
    return memory[first : first + count].reshape(shape)


def empty(shape: Sequence[int], dtype: DTypeLike) -> Buffer:
    """`np.empty`, starting on a cache line if it is large."""
    return _aligned(np.empty, shape, dtype, LARGE)  # type: ignore[no-any-return]


def zeros(shape: Sequence[int], dtype: DTypeLike) -> Any:
    """`np.zeros`, starting on a cache line unless it is small."""
    return _aligned(np.zeros, shape, dtype, _LASTING)


class _Alias:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer, interface = buffer, buffer.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


def writable_alias(buffer: Buffer) -> Buffer:
    """The same memory, without NumPy's mark that it is read-only."""
    return np.asarray(_Alias(buffer))


class _Counted(weakref.ref[np.ndarray]):
    __slots__ = ("alarm", "size")
    size: int
    alarm: object


class _Heap:
    """Counts the large arrays in glibc's heap, and hands memory back once too much is free.

    glibc's own limit applies only to the top of the heap, so one live array pins all below it.
    """

    trim: Callable[[int], int] | None = None

    def __init__(self) -> None:
        self.counted: dict[int, _Counted] = {}  # by id, since an array has no hash
        self.freed: list[_Counted] = []
        self.live = self.peak = 0

    def add(self, owner: np.ndarray) -> None:
        if (size := owner.nbytes) >= _LARGEST_REUSED:
            return
        self.settle()
        new = _Counted(owner, self.freed.append)
        new.size, self.counted[id(new)] = size, new
        self.live += size
        # A callback in Python can swallow a Ctrl-C, so there is none until trimming may be due.
        if self.live > _MOST_KEPT or self.peak > _MOST_KEPT:
            for each in (new,) if self.peak > _MOST_KEPT else [*self.counted.values()]:
                if (array := each()) is not None:
                    each.alarm = weakref.ref(array, lambda _: self.settle())
        if self.live > self.peak:
            self.peak = self.live

    def settle(self) -> None:
        while self.freed:
            self.live -= self.counted.pop(id(self.freed.pop())).size
        if self.peak - self.live > _MOST_KEPT and self.trim is not None:
            self.peak = self.live
            self.trim(0)


_heap = _Heap()


def watch(buffer: Buffer) -> None:
    """Count a large host array towards the limit on freed memory that is kept."""
    owner = buffer if buffer.base is None else buffer.base
    if type(owner) is np.ndarray and owner.base is None and not weakref.getweakrefcount(owner):
        _heap.add(owner)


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
        _heap.trim = libc.malloc_trim
