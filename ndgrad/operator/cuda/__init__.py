"""Tuned CUDA kernels (CuPy), imported by `tiers.tunable` on first use."""
