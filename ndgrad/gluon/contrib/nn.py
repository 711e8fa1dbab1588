"""Parallel branches, and the row-sparse embedding."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.gluon.nn.basic import SparseEmbedding
from ndgrad.gluon.nn.containers import HybridSequential, Sequential
from ndgrad.gluon.nn.layer import Layer
from ndgrad.gluon.parameter_dict import ParameterDict

__all__ = ["Concurrent", "HybridConcurrent", "Identity", "SparseEmbedding"]


class Concurrent(Sequential):
    """Feeds one input to each of its blocks, and joins their results along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def forward(self, x: Any, *args: Any) -> Any:
        return nd.concat(*(block(x, *args) for block in self), dim=self.axis)


class HybridConcurrent(Concurrent, HybridSequential):
    """`Concurrent`, as a `HybridBlock`."""


class Identity(Layer):
    """Returns its input."""

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return x
