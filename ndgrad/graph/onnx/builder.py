"""ONNX tensors as Python values, whose methods add nodes."""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import INT64, DType, Shape

OPSET, IR_VERSION = 18, 8
OPSETS = [helper.make_opsetid("", OPSET)]
_WRITTEN_OUT = 1 << 12  # entries of a filled array that is stored, and not made at each run
SMALL = 64  # entries of a constant that may be a shape, and so matter to inference

Dims: TypeAlias = tuple[int | str | None, ...]  # fixed, named or unknown
Size: TypeAlias = "int | Value"  # one that is not fixed is an int64 vector of one entry
# A number takes the dtype of the first value among the operands, and a sequence is of sizes.
Operand: TypeAlias = "Value | Buffer | float | Sequence[Size] | None"


def type_code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _infix(op: str) -> tuple[Callable[[Value, Operand], Value], Callable[[Value, Operand], Value]]:
    return lambda a, b: a.builder.op(op, a, b), lambda b, a: b.builder.op(op, a, b)


class Value:
    """A tensor. `dims` is None if even its rank is unknown.

    One that stands for an edge of our graph has an `example` shape. A constant has its `array`.
    """

    __array_ufunc__ = None

    def __init__(self, builder: Builder, name: str, dtype: DType, dims: Dims | None) -> None:
        self.builder, self.name, self.dtype, self.dims = builder, name, dtype, dims
        self.example: Shape = ()
        self.array: Buffer | None = None

    @property
    def ndim(self) -> int:
        assert self.dims is not None
        return len(self.dims)

    @property
    def is_fixed(self) -> bool:
        return self.dims is not None and all(isinstance(size, int) for size in self.dims)

    @property
    def info(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, type_code(self.dtype), self.dims)

    def op(self, op: str, *others: Operand, **attributes: object) -> Value:
        return self.builder.op(op, self, *others, **attributes)

    (__add__, __radd__), (__sub__, __rsub__) = _infix("Add"), _infix("Sub")
    (__mul__, __rmul__), (__truediv__, __rtruediv__) = _infix("Mul"), _infix("Div")
    (__floordiv__, __rfloordiv__), __mod__ = _infix("Div"), _infix("Mod")[0]  # of sizes
    (__lt__, __gt__), (__le__, __ge__) = _infix("Less"), _infix("LessOrEqual")
    __and__, __matmul__ = _infix("And")[0], _infix("MatMul")[0]

    def size(self, axis: int) -> Size:
        axis %= self.ndim
        size = (self.dims or ())[axis]
        return size if isinstance(size, int) else self.op("Shape", start=axis, end=axis + 1)

    @property
    def sizes(self) -> list[Size]:
        return list(map(self.size, range(self.ndim)))

    def cast(self, dtype: DTypeLike) -> Value:
        return self if self.dtype == dtype else self.op("Cast", to=type_code(dtype))

    def reshape(self, sizes: Sequence[Size]) -> Value:
        """With at most one size of -1. It is a constant wherever ONNX's codes allow."""
        kept = self.sizes if self.dims is not None else []
        codes = [
            0 if isinstance(size, Value) and axis < len(kept) and size is kept[axis] else size
            for axis, size in enumerate(sizes)
        ]
        if sum(isinstance(code, Value) or code < 0 for code in codes) == 1:
            codes = [-1 if isinstance(code, Value) else code for code in codes]
        return self.op("Reshape", codes).knowing(sizes)

    def expand(self, sizes: Sequence[Size]) -> Value:
        """Broadcast against `sizes`, in which 1 keeps a size."""
        keeps = [isinstance(size, int) and size == 1 for size in sizes]
        own = [1] * (len(sizes) - self.ndim) + self.sizes
        known = [a if keep else b for a, b, keep in zip(own, sizes, keeps, strict=True)]
        return self.op("Expand", sizes).knowing(known)

    def knowing(self, sizes: Sequence[Size]) -> Value:
        """Add the rank and the fixed ones of these sizes to what ONNX inferred."""
        inferred = self.dims or (None,) * len(sizes)
        self.dims = tuple(
            size if isinstance(size, int) and size >= 0 else known
            for size, known in zip(sizes, inferred, strict=True)
        )
        return self

    def transpose(self, order: Iterable[int]) -> Value:
        order = [axis % self.ndim for axis in order]
        if order == sorted(order):
            return self
        if self.array is not None:
            return self.builder.constant(self.array.transpose(order), f"{self.name}_transposed")
        return self.op("Transpose", perm=order)

    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> Value:
        numbered = np.broadcast_to(0, range(self.ndim))  # its sizes are the axes' numbers
        return self.transpose(np.moveaxis(numbered, source, destination).shape)

    def unsqueeze(self, *axes: int) -> Value:
        return self.op("Unsqueeze", axes) if axes else self

    def along(self, axis: int, ndim: int) -> Value:
        """A vector that broadcasts along one of `ndim` axes."""
        return self.unsqueeze(*(each for each in range(ndim) if each != axis % ndim))

    def part(self, axis: int, start: Size, stop: Size) -> Value:
        found = self.op("Slice", [start], [stop], [axis])
        sizes = self.sizes
        sizes[axis] = -1
        return found.knowing(sizes)

    def at(self, axis: int, index: int) -> Value:
        """Without that axis."""
        return self.op("Gather", np.array(index, INT64), axis=axis)

    def reduce(self, kind: str, axes: Iterable[int], keepdims: bool = True) -> Value:
        axes = list(axes)
        return self.op(f"Reduce{kind}", axes, keepdims=int(keepdims)) if axes else self

    def where(self, chosen: Value | float, other: Value | float) -> Value:
        like = chosen if isinstance(chosen, Value) else other
        assert isinstance(like, Value)
        return self.op("Where", *(self.builder.value(x, like.dtype) for x in (chosen, other)))


class Builder:
    """The nodes and constants of a model. A node that is asked for twice is made once."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Value] = {}
        self.prefix = ""  # of new names
        self._counts = dict.fromkeys(reserved, 0)
        self._made: ChainMap[object, list[Value]] = ChainMap()

    def new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name

    def constant(self, array: Buffer, name: str | None = None, reserved: bool = False) -> Value:
        is_shared = name is None and array.size <= SMALL
        key = is_shared and (array.dtype, array.shape, array.tobytes())
        if is_shared and key in self._made:
            return self._made[key][0]
        name = name if name and reserved else self.new_name(name or f"{self.prefix}/constant")
        value = self.constants[name] = Value(self, name, array.dtype, array.shape)
        value.array = array
        if is_shared:
            self._made[key] = [value]
        return value

    def value(self, operand: Operand, dtype: DType = INT64) -> Value:
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, np.ndarray):
            return self.constant(operand)
        if not isinstance(operand, Sequence):
            with np.errstate(over="ignore"):
                return self.constant(np.array(operand, dtype))
        if not any(isinstance(size, Value) for size in operand):
            return self.constant(np.array(operand, INT64))
        return self.concat([x if isinstance(x, Value) else self.value([x]) for x in operand], 0)

    def op(self, op: str, *operands: Operand, **attributes: object) -> Value:
        return self.several(op, 1, *operands, **attributes)[0]

    def several(self, op: str, count: int, *operands: Operand, **attributes: object) -> list[Value]:
        """The `count` results of a node."""
        dtype = next((x.dtype for x in operands if isinstance(x, Value)), INT64)
        inputs = [None if x is None else self.value(x, dtype) for x in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        key = op, count, tuple(inputs), repr(attributes)
        if key not in self._made:
            node = self.add(op, inputs, count, attributes)
            self._made[key] = self._results(node, list(filter(None, inputs)))
        return self._made[key]

    def add(
        self, op: str, inputs: Sequence[Value | None], count: int, attributes: dict[str, object]
    ) -> onnx.NodeProto:
        outputs = [self.new_name(f"{self.prefix}/{op}") for _ in range(count)]
        names = [x.name if x else "" for x in inputs]
        node = helper.make_node(op, names, outputs, outputs[0])
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        self.nodes.append(node)
        return node

    def _results(self, node: onnx.NodeProto, inputs: Sequence[Value]) -> list[Value]:
        types = {x.name: x.info.type for x in inputs}
        data = {
            x.name: numpy_helper.from_array(x.array, x.name)
            for x in inputs
            if x.array is not None and x.array.size <= SMALL
        }
        schema = onnx.defs.get_schema(node.op_type, OPSET)
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, node, types, data, None, OPSETS, IR_VERSION
            )
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise NotImplementedError(f"ONNX's {node.op_type} refuses it: {error}") from None
        results = []
        for name in node.output:
            tensor = found[name].tensor_type
            kinds = ((size, size.WhichOneof("value")) for size in tensor.shape.dim)
            dims = tuple(kind and getattr(size, kind) for size, kind in kinds)
            dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
            results.append(Value(self, name, dtype, dims if tensor.HasField("shape") else None))
        return results

    def concat(self, values: Sequence[Value], axis: int) -> Value:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=axis)

    def full(self, sizes: Sequence[Size], number: float, dtype: DType) -> Value:
        if isinstance(count := self.count(sizes), int) and count <= _WRITTEN_OUT:
            return self.constant(np.full(sizes, number, dtype))  # type: ignore[arg-type]
        return self.value(number, dtype).expand(sizes)

    def arange(self, size: Size) -> Value:
        """The int64 numbers below `size`."""
        return self.op("Range", 0, size if isinstance(size, int) else size.at(0, 0), 1)

    def real(self, size: Size, dtype: DType) -> Value:
        """A size as a number to compute with."""
        return self.value(size, dtype).cast(dtype)

    def count(self, sizes: Iterable[Size]) -> Size:
        """Their product."""
        sizes = list(sizes)
        total: Size = math.prod(size for size in sizes if isinstance(size, int))
        for size in sizes:
            if isinstance(size, Value):
                total = size if total == 1 else size * total
        return total

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[None]:
        """A block whose nodes go into a graph of their own, which `graph` must make within it."""
        outer = self.nodes, self._made
        self.nodes, self._made = [], self._made.new_child()
        try:
            yield
        finally:
            self.nodes, self._made = outer

    def graph(
        self, name: str, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> onnx.GraphProto:
        """The nodes that the outputs need. Constants are left for the model to hold."""
        needed, nodes = {x.name for x in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(names_read([node]))
        takes, gives = ([x.info for x in values] for values in (inputs, outputs))
        return helper.make_graph(nodes[::-1], name, takes, gives)

    def output(self, value: Value, name: str | None = None) -> Value:
        """A copy, as a graph's output must be if it is also an input or another output."""
        node = self.add("Identity", [value], 1, {})
        node.output[0] = name or node.output[0]
        return Value(self, node.output[0], value.dtype, value.dims)


def names_read(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    """The inputs of nodes, and of those in their subgraphs."""
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)
