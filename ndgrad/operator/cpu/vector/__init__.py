"""What CPU kernels are written with: vectors, tiles, and entrywise formulas."""
