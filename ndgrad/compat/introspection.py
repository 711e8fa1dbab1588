"""The calls with which `mxnet.operator` describes the operators that it has."""

import inspect
from typing import NamedTuple

from ndgrad.core.errors import InvalidValueError
from ndgrad.graph import find_op
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.functions import FunctionOp


class OperatorArguments(NamedTuple):
    """How many inputs and attributes an operator takes, with their names and types."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The names of MXNet's operators that ndgrad has."""
    return [name for name in catalogue() if find_op(name)]


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """The inputs and attributes of one of those."""
    if not isinstance(op := find_op(op_name), FunctionOp):
        raise InvalidValueError(f"get_operator_arguments: no signature for {op_name!r}")
    schema, listed = op.schema, inspect.signature(op.function).parameters
    types = ["NDArray-or-Symbol"] * len(schema.inputs)
    types += [str(listed[name].annotation) for name in schema.attributes]
    return OperatorArguments(len(types), [*schema.inputs, *schema.attributes], types)
