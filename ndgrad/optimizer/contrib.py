"""Optimizers that MXNet keeps under `optimizer.contrib`."""

from ndgrad.optimizer.adaptive import GroupAdaGrad

__all__ = ["GroupAdaGrad"]
