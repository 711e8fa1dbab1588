"""The CPU kernels of `operator.nn`."""
