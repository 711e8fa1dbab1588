"""The CPU kernels of `operator.shape`."""
