"""Public functions as the operators of a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ndgrad.graph import conventions
from ndgrad.graph.abstract import evaluate_without_shapes
from ndgrad.graph.attributes import as_literal, parse
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.nodes import Attributes, Known, Node, Op
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.registry import OPERATORS, Function
from ndgrad.operator.schema import REQUIRED


class NamedOp(Op):
    """An operator that symbols and graph files can name."""

    def checked(self, given: Mapping[str, object]) -> dict[str, Any]:
        """The attributes for these arguments, which may be text. It refuses unknown ones."""
        raise NotImplementedError

    def wanted_inputs(self, attributes: Attributes) -> Sequence[str] | None:
        """The inputs that a call with these attributes needs, or None if it takes any number."""
        return None


class FunctionOp(NamedOp):
    """A public function. A node has edges only for the optional inputs that are present."""

    def __init__(self, name: str, function: Function) -> None:
        self.name, self.function, self.schema = name, function.call, function.schema
        self.operator: Operator | None = OPERATORS.get(function.operator)
        self._texts = {key for key, note in self.function.__annotations__.items() if note == "str"}
        self.entry = catalogue().get(name)
        self._count, self._names = conventions.output_count(name), conventions.output_names(name)

    def checked(self, given: Mapping[str, object]) -> dict[str, Any]:
        defaults, attributes = self.schema.attributes, {}
        for key, value in given.items():
            default, value = defaults.get(key), as_literal(value)
            if isinstance(value, str) and (value == "None" or key not in self._texts):
                value = parse(value)
            if key in ("ctx", self.counter):
                continue  # a graph runs where it is bound, and its edges can be counted
            if key not in defaults and not (self.entry and key in self.entry.attributes):
                raise TypeError(f"it has no attribute {key[:60]!r}")
            if (value is None and default is None) or ("dtype" in key and value in ("", -1)):
                continue
            if key not in defaults:
                raise NotImplementedError(f"its attribute {key!r} is not supported")
            attributes[key] = value
        required = (key for key, value in defaults.items() if value is REQUIRED)
        if missing := [key for key in required if key not in attributes and key != self.counter]:
            raise TypeError(f"it needs the attribute {missing[0]!r}")
        return attributes

    @property
    def counter(self) -> str | None:
        """The attribute in which MXNet repeats the number of inputs."""
        return self.entry and self.entry.counter

    def with_defaults(self, attributes: Attributes) -> Attributes:
        return {**self.schema.attributes, **attributes}

    def wanted_inputs(self, attributes: Attributes) -> Sequence[str] | None:
        schema = self.schema
        if self.name == "UpSampling" and attributes.get("sample_type") == "bilinear":
            return "data", "weight"
        if schema.variadic or not schema.optional:
            return None if schema.variadic else schema.inputs
        every = self.with_defaults(attributes)
        return [
            x for x in schema.inputs if x not in schema.optional or conventions.is_used(x, every)
        ]

    def input_names(self, node: Node) -> Sequence[str]:
        wanted, count, schema = self.wanted_inputs(node.attributes), len(node.inputs), self.schema
        if wanted is None:
            return super().input_names(node)
        if len(wanted) == count:
            return wanted
        if schema.variadic or not len(schema.inputs) - len(schema.optional) <= count <= len(
            schema.inputs
        ):
            raise TypeError(f"it takes the inputs {', '.join(wanted)}, but has {count}")
        return schema.inputs[:count]

    def bind(self, node: Node) -> Callable[..., Any]:
        attributes, names = dict(node.attributes), self.input_names(node)
        if self.counter and self.schema.attributes.get(self.counter) not in (None, len(names)):
            attributes[self.counter] = len(names)
        function = functools.partial(self.function, **attributes)
        if self.schema.variadic or tuple(names) == self.schema.positional[: len(names)]:
            return function if attributes else self.function
        return lambda *arrays: function(**dict(zip(names, arrays, strict=True)))

    def count_outputs(self, node: Node) -> int:
        self.input_names(node)  # which refuses a wrong number of them
        if callable(self._count):
            count = self._count(
                {**self.with_defaults(node.attributes), "num_args": len(node.inputs)}
            )
            if not isinstance(count, int):
                raise TypeError(f"it cannot have {count!r} results")
            return count
        if self._count or not self.schema.multiple_results:
            return self._count or 1
        outcome = evaluate_without_shapes(self.bind(node), [Known()] * len(node.inputs))
        if outcome.results is None:
            raise NotImplementedError("the number of its results is not known without data")
        return len(outcome.results)

    def output_name(self, node: Node, index: int) -> str:
        if self.name in ("SliceChannel", "_split_v2", "CTCLoss"):
            return f"output{index}"
        return self._names[index] if self._names else super().output_name(node, index)

    def auxiliary(self, node: Node) -> Collection[int]:
        if not self.schema.auxiliary:
            return ()
        return [i for i, name in enumerate(self.input_names(node)) if name in self.schema.auxiliary]
