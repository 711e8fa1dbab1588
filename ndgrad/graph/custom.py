"""`Custom` as the operator of a graph. Its attributes stay text, as its description expects."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ndgrad.graph.attributes import partial_shape
from ndgrad.graph.functions import NamedOp
from ndgrad.graph.nodes import Attributes, Known, Node
from ndgrad.operator.custom import CustomOpProp, repeatable
from ndgrad.operator.registry import PROPS


def _described(attributes: Attributes) -> CustomOpProp:
    options = dict(attributes)
    prop: CustomOpProp = PROPS[options.pop("op_type")](**options)
    return prop


class Custom(NamedOp):
    name = "Custom"

    def checked(self, given: Mapping[str, object]) -> dict[str, Any]:
        if given.get("op_type") not in PROPS:
            raise NotImplementedError(f"no operator {given.get('op_type')!r} has been registered")
        return {key: str(value) for key, value in given.items()}

    def wanted_inputs(self, attributes: Attributes) -> Sequence[str]:
        prop = _described(attributes)
        return [*prop.list_arguments(), *prop.list_auxiliary_states()]

    def input_names(self, node: Node) -> Sequence[str]:
        return self.wanted_inputs(node.attributes)

    def count_outputs(self, node: Node) -> int:
        if len(names := self.input_names(node)) != len(node.inputs):
            raise TypeError(f"it takes the inputs {', '.join(names)}, but has {len(node.inputs)}")
        return len(_described(node.attributes).list_outputs())

    def output_name(self, node: Node, index: int) -> str:
        return _described(node.attributes).list_outputs()[index]

    def auxiliary(self, node: Node) -> Collection[int]:
        return range(len(_described(node.attributes).list_arguments()), len(node.inputs))

    def bind(self, node: Node) -> Callable[..., Any]:
        return repeatable(node.attributes["op_type"], _described(node.attributes))

    def infer(self, node: Node, inputs: Sequence[Known]) -> Sequence[Known]:
        prop = _described(node.attributes)
        given, total = inputs[: len(prop.list_arguments())], len(inputs) + node.num_outputs

        def in_order(found: Sequence[Any]) -> list[Any]:
            """Its answer is for the arguments, the results, and perhaps the auxiliary states."""
            states = [*(found[2] if len(found) > 2 else ()), *[None] * len(inputs)]
            listed = [*found[0], *states[: len(inputs) - len(given)], *found[1]]
            if len(listed) != total:
                raise ValueError(f"{type(prop).__name__} infers for the wrong number of arrays")
            return listed

        shapes = dtypes = [None] * total
        if not given or given[0].has_shape:
            sizes = [[max(size, 0) for size in x.shape or ()] for x in given]
            try:
                shapes = in_order(prop.infer_shape(sizes))
            except (IndexError, AssertionError, ValueError):
                if all(x.has_shape for x in given):  # or else it may have needed more of them
                    raise
        if not given or given[0].dtype is not None:
            dtypes = in_order(prop.infer_type([(x.dtype or given[0].dtype).type for x in given]))  # type: ignore[union-attr]
        stypes = [x.stype for x in inputs]
        stypes += prop.infer_storage_type(stypes[: len(given)])[1]
        return [
            Known(partial_shape(shape), None if dtype is None else np.dtype(dtype), stype)
            for shape, dtype, stype in zip(shapes, dtypes, stypes, strict=True)
        ]
