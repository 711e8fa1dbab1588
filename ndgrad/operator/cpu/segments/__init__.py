"""Kernels on runs of rows: sums, products, maxima and softmax."""
