"""A whole model, and its file."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ndgrad.core.backend import Buffer
from ndgrad.core.disk import Path, as_path, replacing
from ndgrad.core.dtypes import DType, Shape
from ndgrad.graph.nodes import Graph
from ndgrad.graph.onnx.builder import (
    IR_VERSION,
    OPSETS,
    SMALL,
    Builder,
    Dims,
    Value,
    names_read,
    type_code,
)
from ndgrad.graph.onnx.translation import translate

_MOST_BYTES = 2**31 - 2**26  # of weights in the file itself; Protocol Buffers stop at 2 GiB
_ALIGNMENT = 1 << 16  # of external weights, so that a runtime can map them on any system


class Input(NamedTuple):
    example: Shape
    dtype: DType
    dims: Dims  # that the model accepts


class Model(NamedTuple):
    """A model in which the large constants have a type and as yet no data, and their arrays."""

    outline: onnx.ModelProto
    arrays: dict[str, Buffer]


def to_model(
    graph: Graph, inputs: Mapping[str, Input], weights: Mapping[str, Buffer], annotate: bool
) -> Model:
    """The graph for prediction. If it should `annotate`, every value's type is recorded."""
    builder = Builder(graph.variables)
    names = [builder.new_name(re.sub(r"_output(\d*)$", r"\1", edge.name)) for edge in graph.outputs]
    values = {name: Value(builder, name, x.dtype, x.dims) for name, x in inputs.items()}
    for name, x in inputs.items():
        values[name].example = x.example
    for name, weight in weights.items():
        values[name] = builder.constant(weight, name, reserved=True)
        values[name].example = weight.shape
    outputs = list(map(builder.output, translate(builder, graph, values), names))
    main = builder.graph(names[0], [values[name] for name in inputs], outputs)
    used, large = set(names_read(main.node)), {}
    for name, value in builder.constants.items():
        if name in used and (array := value.array) is not None:
            if array.size <= SMALL:
                main.initializer.append(numpy_helper.from_array(array, name))
            else:
                main.initializer.add(name=name, data_type=type_code(array.dtype), dims=array.shape)
                large[name] = array
    outline = helper.make_model(
        main, opset_imports=OPSETS, ir_version=IR_VERSION, producer_name="ndgrad"
    )
    return Model(onnx.shape_inference.infer_shapes(outline) if annotate else outline, large)


def write(caller: str, model: Model, path: Path) -> None:
    """Write the file. Weights that it cannot hold go beside it, under its name with `.data`."""
    whole, name = onnx.ModelProto(), as_path(caller, path)
    whole.CopyFrom(model.outline)
    tensors = [(x, model.arrays[x.name]) for x in whole.graph.initializer if x.name in model.arrays]

    def stored(array: Buffer) -> Buffer:
        return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))

    with replacing(caller, name) as stream:
        if sum(array.nbytes for _, array in tensors) <= _MOST_BYTES:
            for tensor, array in tensors:
                tensor.raw_data = stored(array).tobytes()
        else:
            with replacing(caller, f"{name}.data") as external:
                for tensor, array in tensors:
                    external.write(bytes(-external.tell() % _ALIGNMENT))
                    place = f"{os.path.basename(name)}.data", external.tell(), array.nbytes
                    for key, text in zip(("location", "offset", "length"), place, strict=True):
                        tensor.external_data.add(key=key, value=str(text))
                    tensor.data_location = onnx.TensorProto.EXTERNAL
                    external.write(stored(array).data)
        stream.write(whole.SerializeToString())


def signature(model: onnx.ModelProto) -> str:
    """The inputs and the outputs, with their types."""
    sides = model.graph.input, model.graph.output
    return " -> ".join(
        ", ".join(f"{x.name} [{helper.printable_type(x.type)}]" for x in side) for side in sides
    )
