"""Keeping freed memory for reuse, so that a training step does not fault in fresh pages."""

from __future__ import annotations

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_LARGEST_REUSED = 32 << 20  # the most that every glibc accepts
_MOST_KEPT = 512 << 20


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
