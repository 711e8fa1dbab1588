"""Sound graphs, and ways to damage a symbol file that get past its JSON to the operators."""

import contextlib
import functools
import json
import math

import ndgrad as mx
from ndgrad import sym
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.lookup import find_op, has_op
from tests.fuzz import mutations

SHAPE = (2, 4, 6, 6)  # of the variable "data"

ORDINARY = ["0", "1", "2", "3", "-1", "True", "False", "(1, 1)", "(2, 2)", "(2,)", "0.5", "None"]
HOSTILE = [
    "", " ", "-2", "-7", "65", "100000", "2147483648", "99999999999999999999999", "9" * 5000,
    "-9223372036854775808", "1e308", "1e-320", "nan", "inf", "-inf", "()", "(0,)", "(0, 0)",
    "(-1, -1)", "(-4,)", "(None,)", "(1.5, nan)", "((1, 2), (3,))", "(3000000000, 3000000000)",
    "(100000, 100000)", "(" + "1," * 70 + ")", "(" + "0," * 9000 + ")", "(" * 400 + ")" * 400,
    "x" * 70000, "\0", "\ud800", "{0}%s", "__import__('os')", "object", "float16", "bool",
    "int8", "csr", "NHWC", "{}", '["uniform", {"scale": "x"}]', '["constant", {"value": [[1]]}]',
    '["load", {"param": "x"}]', '["xavier", []]', "[" * 5000,
]  # fmt: skip
ANNOTATIONS = ["shape", "dtype", "storage_type", "init", "lr_mult", "wd_mult", "layout"]


def classifier():
    x = sym.Convolution(sym.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=4)
    x = sym.Pooling(sym.LeakyReLU(sym.BatchNorm(x), act_type="prelu"), kernel=(2, 2))
    x = sym.concat(*sym.split(x, 2), dim=2).reshape(0, -1).slice_axis(1, 0, 8)
    return sym.SoftmaxOutput(sym.FullyConnected(sym.Dropout(x), num_hidden=3), name="softmax")


def recurrent():
    words = sym.Embedding(sym.var("data").reshape(0, -1)[:, :3], input_dim=5, output_dim=4)
    fused = mx.rnn.FusedRNNCell(2, bidirectional=True).unroll(3, words, merge_outputs=True)[0]
    return mx.rnn.GRUCell(2).unroll(2, fused[:, :2], merge_outputs=True)[0]


def loops():
    def body(row, total):
        chosen = sym.contrib.cond(row.sum() > 0, lambda: row + total, lambda: row * total)
        return chosen, total + row

    rows, _ = sym.contrib.foreach(body, sym.var("data"), sym.zeros((0, 6, 6)))
    return sym.contrib.while_loop(lambda x: x.sum() < 9, lambda x: (x, x + 1), rows, 3)[0]


def _some_text(rng):
    return rng.choice(rng.choice([ORDINARY, HOSTILE]))


def _change_a_node(rng, document):
    nodes = document["nodes"]
    node = rng.choice(nodes)
    attributes, inputs = node.setdefault("attrs", {}), node["inputs"]
    match rng.randrange(9):
        case 0 | 1 | 2 if node["op"] in catalogue() and catalogue()[node["op"]].attributes:
            attributes[rng.choice(sorted(catalogue()[node["op"]].attributes))] = _some_text(rng)
        case 3:
            inputs[rng.randint(0, len(inputs)) :] = [[rng.randrange(len(nodes)), 0, 0]]
        case 4:
            del inputs[rng.randint(0, len(inputs)) :]
        case 5:
            node["name"] = rng.choice([rng.choice(nodes)["name"], _some_text(rng)])
        case 6 if "subgraphs" in node:
            _change_a_node(rng, rng.choice(node["subgraphs"]))
        case 7:
            node["subgraphs"] = [json.loads(json.dumps(document))] * rng.randint(1, 3)
        case _:
            attributes[f"__{rng.choice(ANNOTATIONS)}__"] = _some_text(rng)


def rewired(content, rng):
    """With other attributes, inputs, names or subgraphs for one or two nodes."""
    if rng.random() < 0.3:
        return mutations.tree(content, rng)
    document = json.loads(content)
    for _ in range(rng.randint(1, 2)):
        _change_a_node(rng, document)
    return json.dumps(document).encode()


@functools.cache
def _operators():
    return [name for name, entry in catalogue().items() if name == entry.names[0] and has_op(name)]


def lone_operator(content, rng):
    """Any of MXNet's operators, with random attributes, on inputs of a random shape."""
    entry = catalogue()[name := rng.choice(_operators())]
    keys = entry.required | {key for key in sorted(entry.attributes) if rng.random() < 0.2}
    attributes = {key: rng.choice(entry.choices.get(key, ORDINARY)) for key in sorted(keys)}
    if entry.attributes:
        attributes[rng.choice(sorted(entry.attributes))] = _some_text(rng)
    shape = rng.choice(["(2, 2)", "(2, 2, 2)", "(2, 2, 4, 4)", "(0, 2)", "(2,)"])
    count = rng.randint(0, 3)
    with contextlib.suppress(TypeError, KeyError):  # it takes any number, or is `Custom`
        count = len(find_op(name).wanted_inputs({})) if rng.random() < 0.9 else count
    nodes = [
        {"op": "null", "name": f"x{at}", "attrs": {"__shape__": shape if is_declared else "()"}}
        for at, is_declared in enumerate([True, *[rng.random() < 0.5] * count])
    ]
    inputs = [[at, 0] for at in range(count)]
    nodes.append({"op": name, "name": "y", "attrs": attributes, "inputs": inputs})
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]]}).encode()


def is_small(net, shapes):
    """Whether it is quick to run. A valid graph may ask for any amount of work."""
    sizes = net.get_internals().infer_shape_partial(**shapes)[1]
    return all(0 < math.prod(shape) < 10**5 for shape in sizes)
