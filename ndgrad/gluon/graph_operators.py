"""Operators whose form in an exported graph differs from their form in `nd`.

A graph leaves the batch size of a recurrent layer's first state open, as 0, for MXNet to infer.
Here that size is 1, and the operators that meet such a state broadcast it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.dtypes import ShapeLike, as_shape
from ndgrad.ndarray import NDArray
from ndgrad.operator.registry import FUNCTIONS


def _full(shape: ShapeLike, value: float, dtype: str | None = None) -> NDArray:
    return nd.full([size or 1 for size in as_shape(shape)], value, dtype=dtype)


def _zeros(shape: ShapeLike, dtype: str | None = None) -> NDArray:
    return _full(shape, 0, dtype)


def _ones(shape: ShapeLike, dtype: str | None = None) -> NDArray:
    return _full(shape, 1, dtype)


def _rnn(data: NDArray, parameters: NDArray, *states: NDArray, **options: Any) -> Any:
    batch = data.shape[1]
    whole: list[Any] = [
        nd.broadcast_axis(x, 1, batch) if x.shape[1] != batch else x for x in states
    ]
    return nd.RNN(data, parameters, *whole, **options)


_FILLERS: dict[str, Callable[..., Any]] = {"_full": _full, "_zeros": _zeros, "_ones": _ones}
_BROADCASTING: dict[Callable[..., Any], Callable[..., Any]] = {
    nd.RNN: _rnn,
    nd.elemwise_add: nd.broadcast_add,
    nd.elemwise_sub: nd.broadcast_sub,
    nd.elemwise_mul: nd.broadcast_mul,
}


def function_named(operator: str) -> Callable[..., Any] | None:
    """The function for an operator of a graph, if ndgrad has one."""
    return _FILLERS.get(operator) or (FUNCTIONS[operator].call if operator in FUNCTIONS else None)


def run(operator: str, /, *inputs: Any, **arguments: object) -> Any:
    """Call an operator that `function_named` knows."""
    function = _FILLERS.get(operator) or FUNCTIONS[operator].call
    return _BROADCASTING.get(function, function)(*inputs, **arguments)
