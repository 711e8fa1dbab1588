"""The CPU kernels of `operator.spatial`."""
