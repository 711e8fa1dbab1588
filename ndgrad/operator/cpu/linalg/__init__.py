"""The CPU kernels of `operator.linalg`."""
