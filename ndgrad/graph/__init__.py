"""The one graph type, which symbols, the compiler and the exporters share.

A `Node` is a variable, or a call of an `Op` on `Edge`s, which are results of earlier nodes. Nodes
point only at their inputs and are not changed once others use them, so graphs can share them. A
`Graph` is a list of output edges, with the nodes behind them in order. Variables of one name are
one variable. Nothing here recurses over a graph, and all of it takes linear time.

An `Op` is one of:

- `find_op(name)`: a public function of the registry, with MXNet's name, inputs and attributes.
  Such a node means the same for any shapes and in either mode, and can be written as JSON.
- `Recorded(call)`: any `ForwardCall` that a hook saw, with the parameters that it was given.
- A loop, a branch or a `Custom` operator, which `find_op` also gives.

| Module | Job |
|---|---|
| `nodes` | The types, and `Graph.rewritten`, with which a pass makes one graph from another |
| `lookup`, `functions` | Finding an `Op` by name; public functions as `Op`s |
| `catalogue`, `conventions` | The operators of MXNet, and what it calls their inputs and results |
| `control_flow`, `custom` | The `Op`s that hold subgraphs, or users' code |
| `abstract` | Calling operators on placeholders, which have a spec and no data |
| `inference`, `shapes` | Each edge's shape, dtype and storage type, weights' included |
| `interpreter`, `rewrites` | Running a graph call by call, and preparing it for that |
| `attributes`, `reading`, `writing` | MXNet's JSON, which `report` describes |

>>> from ndgrad import graph
>>> x, w = graph.variable("x"), graph.variable("w")
>>> y = graph.call("FullyConnected", "fc", [x, w], num_hidden=4, no_bias=True)
>>> net = graph.from_json(graph.to_json(graph.Graph([y])))
>>> graph.infer(net, {"x": graph.Known((2, 3))})["w"].shape
(4, 3)
>>> graph.Interpreter(net)([mx.nd.ones((2, 3)), mx.nd.ones((4, 3))])[0].shape
(2, 4)
"""

from ndgrad.graph.control_flow import Cond, Foreach, WhileLoop
from ndgrad.graph.inference import Inference, infer, infer_dtypes
from ndgrad.graph.interpreter import Interpreter
from ndgrad.graph.lookup import call, find_op
from ndgrad.graph.nodes import Edge, Graph, Known, Node, Op, Recorded, variable
from ndgrad.graph.reading import from_json, load
from ndgrad.graph.writing import to_json

__all__ = [
    "Cond", "Edge", "Foreach", "Graph", "Inference", "Interpreter", "Known", "Node", "Op",
    "Recorded", "WhileLoop", "call", "find_op", "from_json", "infer", "infer_dtypes", "load",
    "to_json", "variable",
]  # fmt: skip
