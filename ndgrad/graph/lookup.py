"""Finding the operator that a symbol or a graph file names."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from ndgrad import ndarray as nd
from ndgrad.core.critical import import_late
from ndgrad.core.dtypes import ShapeLike
from ndgrad.core.errors import naming
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.custom import Custom
from ndgrad.graph.functions import FunctionOp, NamedOp
from ndgrad.graph.nodes import Edge, Node
from ndgrad.ndarray import NDArray
from ndgrad.operator.registry import FUNCTIONS, Function


def _zeros(shape: ShapeLike = (), dtype: str | None = None) -> NDArray:
    return nd.zeros(shape, dtype=dtype)


def _ones(shape: ShapeLike = (), dtype: str | None = None) -> NDArray:
    return nd.ones(shape, dtype=dtype)


def _full(value: float, shape: ShapeLike = (), dtype: str | None = None) -> NDArray:
    return nd.full(shape, value, dtype=dtype)


_FILLERS: dict[str, Callable[..., NDArray]] = {
    "_zeros": _zeros,
    "_zeros_without_dtype": _zeros,
    "_ones": _ones,
    "_full": _full,
}

# Those that no public function stands for. `control_flow` adds its own.
GRAPH_OPS: dict[str, NamedOp] = {"Custom": Custom()}
GRAPH_OPS |= {name: FunctionOp(name, Function(each, "full")) for name, each in _FILLERS.items()}


def _registered(name: str) -> Function | None:
    entry = catalogue().get(name)
    if entry and name not in FUNCTIONS and name.startswith("_np"):
        import_late("ndgrad.numpy_extension")  # which registers them, with those of `mx.np`
    names = name, *(entry.names if entry else ())
    return next((FUNCTIONS[each] for each in names if each in FUNCTIONS), None)


def has_op(name: str) -> bool:
    return name in GRAPH_OPS or _registered(name) is not None


def find_op(name: str) -> NamedOp | None:
    """The operator with this name here or in MXNet, if ndgrad has it."""
    if name in GRAPH_OPS:
        return GRAPH_OPS[name]
    return None if (function := _registered(name)) is None else _function_op(name, function)


@functools.cache
def _function_op(name: str, function: Function) -> FunctionOp:
    """The function under the name that MXNet's files use, if it has one."""
    aliases = (each for each, other in FUNCTIONS.items() if other.call is function.call)
    known = next((each for each in (name, *aliases) if each in catalogue()), None)
    if known is None:
        return FunctionOp(name, function)
    own = catalogue()[known].names[0]
    return FunctionOp(
        own if FUNCTIONS.get(own, function).call is function.call else known, function
    )


def call(op: str, name: str, inputs: Iterable[Edge], /, **attributes: object) -> Edge:
    """The first result of a new node."""
    with naming(f"{op} {name!r}"):
        if (found := find_op(op)) is None:
            raise NotImplementedError("there is no such operator")
        return Edge(Node(found, name, inputs, found.checked(attributes)))
