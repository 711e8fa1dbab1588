"""Operators on groups of rows: segments, bags, and the stored entries of a CSR matrix."""
