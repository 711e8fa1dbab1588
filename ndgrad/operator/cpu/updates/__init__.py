"""The CPU kernels of `operator.updates`."""
