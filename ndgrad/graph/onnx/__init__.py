"""Writing a graph as an ONNX model, for prediction. It needs the `onnx` package.

| Module | Job |
|---|---|
| `builder` | `Value`, a tensor whose methods add ONNX nodes |
| `table` | The converters by operator, and which attributes each takes |
| `translation` | The walk over a graph, which also works out whatever depends only on weights |
| `formulas` | Any entrywise operator, printed from its formula |
| `model` | The inputs, the outputs and the file |
| The others | Converters, by family |

Shapes are inferred twice. Our inference, on example shapes, gives each result's rank and dtype.
ONNX's, on the shapes that the model will accept, says which sizes are fixed. A converter reads any
other size from the tensor as the model runs, so nothing of the example is built in.
"""

from ndgrad.graph.onnx import (  # noqa: F401  # each adds its converters to the table
    control_flow,
    detection,
    images,
    indexing,
    layers,
    numpy_forms,
    reductions,
    sequences,
    shapes,
)
from ndgrad.graph.onnx.builder import OPSET
from ndgrad.graph.onnx.model import Input, signature, to_model, write
from ndgrad.graph.onnx.translation import supported_operators

__all__ = ["OPSET", "Input", "signature", "supported_operators", "to_model", "write"]
