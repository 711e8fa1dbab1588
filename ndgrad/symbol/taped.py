"""Turning the tape into a graph.

The tape keeps only a call's backward operator and checked parameters. The call as it was made is
found again among its operator's plans, so that recording costs nothing more for this.
"""

from __future__ import annotations

import copy
import marshal
from collections.abc import Sequence
from typing import Any

from ndgrad.core import tape
from ndgrad.core.array import Array, Variable
from ndgrad.core.errors import MXNetError, UnsupportedError
from ndgrad.graph import Edge, Node, Recorded, find_op, variable
from ndgrad.graph.functions import FunctionOp
from ndgrad.name import NameManager
from ndgrad.operator.backward import FLAT, PART
from ndgrad.operator.dispatch import ForwardCall, Operator
from ndgrad.operator.registry import OPERATORS
from ndgrad.symbol.symbol import Symbol


def _made_again(taped: tape.Node) -> tuple[ForwardCall, bool]:
    """The call, with stand-ins for its inputs, and whether its parameters are as given."""
    parents: Sequence[Any] = taped.parents or ()
    operators = [each for each in OPERATORS.values() if each.gradient is taped.backward]
    for operator in operators if taped.params else ():
        plans: list[tuple[Any, Any]] = list(operator._plans.items())
        for key, plan in plans:
            if plan.params is taped.params and key and isinstance(key[1], bytes):
                return ForwardCall(operator, plan.specs, marshal.loads(key[1]), None, None), True
    if not operators or taped.backward is FLAT:
        name = taped.backward.name.removeprefix("_backward_")
        raise UnsupportedError(f"get_symbol: the tape does not say how the {name!r} call was made")
    operator, kept = operators[0], dict(zip(taped.backward.saves, taped.saved, strict=True))
    inputs = [
        None if parent is None and at in operator.optional and kept.get(at) is None else True
        for at, parent in enumerate(parents)
    ]
    is_as_given = operator._check_numbers is not None or operator._check is None
    is_as_given = is_as_given or not (taped.params or _takes_attributes(operator))
    if not is_as_given:
        operator = copy.copy(operator)
        operator._check, operator._plans = None, {}
    return ForwardCall(operator, inputs, taped.params, None, None), is_as_given  # type: ignore[arg-type]


def _takes_attributes(operator: Operator) -> bool:
    op = find_op(operator.name)
    return not isinstance(op, FunctionOp) or bool(op.schema.attributes)


def _node(taped: tape.Node, edges: dict[tape.Source, Edge], names: NameManager) -> Node:
    call, is_as_given = _made_again(taped)
    inputs = [
        variable(names.get(None, "const")) if parent is None else edges[parent]
        for parent, given in zip(taped.parents or (), call.inputs, strict=True)
        if given is not None
    ]
    op, name = find_op(call.operator.name), names.get(None, call.operator.name.lower())
    # The public function makes the same call if it has all these attributes.
    if (
        is_as_given
        and isinstance(op, FunctionOp)
        and call.attributes.keys() <= op.schema.attributes.keys()
    ):
        return Node(op, name, inputs, op.checked(call.attributes))
    return Node(Recorded(call, len(taped.outputs or [None])), name, inputs)


def symbol_of(array: Array) -> Symbol:
    if getattr(array, "_source", None) is None:
        raise MXNetError("get_symbol: this array was not computed inside autograd.record()")
    assert array._source is not None
    sources, waiting = {array._source: None}, [array._source]
    while waiting:
        if (parents := waiting.pop().parents) is None:
            raise MXNetError("get_symbol: backward has freed the graph; pass retain_graph=True")
        fresh = [x for x in dict.fromkeys(parents) if x is not None and x not in sources]
        sources.update(dict.fromkeys(fresh))
        waiting += fresh
    names = NameManager()
    edges: dict[tape.Source, Edge] = {}
    for taped in sorted((x for x in sources if isinstance(x, tape.Node)), key=lambda x: x.order):
        for parent in taped.parents or ():
            if isinstance(parent, Variable) and parent not in edges:
                edges[parent] = variable(names.get(None, "var"))
        if taped.backward is PART:
            edges[taped] = Edge(edges[taped.parents[0]].node, taped.params[0])  # type: ignore[index]
        else:
            edges[taped] = Edge(_node(taped, edges, names))
    return Symbol([edges.get(array._source) or variable("var0")])
