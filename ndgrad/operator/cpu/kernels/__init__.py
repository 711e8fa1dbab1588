"""The CPU forms of `operator.kernels`."""
