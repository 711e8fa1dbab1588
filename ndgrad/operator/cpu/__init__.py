"""Tuned CPU kernels (Numba), imported by `tiers.tunable` on first use."""

from ndgrad.core.allocator import keep_freed_memory

keep_freed_memory()  # only programs with large arrays get this far
