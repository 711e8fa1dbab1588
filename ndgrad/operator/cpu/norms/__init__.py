"""The CPU kernels of `operator.norms`."""
