"""Tuned CPU kernels (Numba), imported by `tiers.tunable` on first use."""
