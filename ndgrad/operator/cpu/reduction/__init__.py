"""The CPU kernels of `operator.reduction`."""
