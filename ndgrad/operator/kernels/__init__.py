"""Kernels that several families of operators share."""
