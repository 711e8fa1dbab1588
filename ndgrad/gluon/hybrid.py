"""Blocks written with `hybrid_forward`, and how their deferred shapes are settled."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.core.array import Pending
from ndgrad.core.context import Context, current_context
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import UnsupportedError
from ndgrad.gluon.block import Block
from ndgrad.gluon.parameter import Parameter
from ndgrad.ndarray import NDArray


class _Unshaped(NDArray, Pending):
    """Stands for a deferred parameter until an operator that knows its shape receives it."""

    __slots__ = ("_parameter",)

    def __init__(self, parameter: Parameter, ctx: Context) -> None:
        Pending.__init__(self, ctx)
        self._parameter = parameter

    def _settled(self, shape: Shape | None) -> NDArray:
        self._parameter.shape = shape
        return self._parameter.data(self.context)


def value_of(parameter: Parameter, ctx: Context) -> NDArray:
    """The parameter's array on `ctx`, or a stand-in if its shape is still unknown."""
    if parameter._deferred is not None and not parameter._shape_is_known():
        return _Unshaped(parameter, ctx)
    return parameter.data(ctx)


def context_of(values: Any) -> Context | None:
    """The device of the first array in nested lists."""
    for value in values if isinstance(values, (list, tuple)) else (values,):
        if isinstance(value, NDArray):
            return value.context
        if isinstance(value, (list, tuple)) and (ctx := context_of(value)) is not None:
            return ctx
    return None


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, x, *args, **params)`.

    `F` is always `nd`, and `params` are the arrays of the parameters that are its attributes. A
    deferred shape is settled by the first operator that receives the parameter, such as
    `FullyConnected`; or a subclass may set it in `infer_shape`.
    """

    hybrid_forward: Callable[..., Any]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        default = current_context()
        ctx = context_of(args) or default
        for name, parameter in self._reg_params.items():
            if parameter._deferred is not None:
                if (
                    type(self).infer_shape is not HybridBlock.infer_shape
                    and not parameter._shape_is_known()
                ):
                    self.infer_shape(*args)
                kwargs[name] = value_of(parameter, ctx)
            else:
                kwargs[name] = parameter.data(ctx)
        if ctx is default:
            return self.hybrid_forward(nd, *args, **kwargs)
        with ctx:
            return self.hybrid_forward(nd, *args, **kwargs)

    def hybrid_forward(self, F: ModuleType, *args: object, **params: object) -> Any:  # type: ignore[no-redef]
        """The computation."""
        raise UnsupportedError(f"{type(self).__name__} has no hybrid_forward method")

    def infer_shape(self, *args: object) -> None:
        """Settle deferred shapes for these inputs, by running the block once."""
        if type(self).infer_shape is HybridBlock.infer_shape:
            with autograd.pause():
                self(*args)

    def export(self, path: str, epoch: int = 0, remove_amp_cast: bool = True) -> None:
        """Refused: there is no graph to write."""
        raise UnsupportedError(
            "export: ndgrad runs eagerly and builds no graph. Use save_parameters, and keep the "
            "model's code; see docs/migration.md"
        )
