"""The CPU kernels of `operator.detection`."""
