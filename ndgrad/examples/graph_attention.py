"""A graph attention network that classifies nodes, at a cost that follows the edges.

    python -m ndgrad.examples.graph_attention [NODES EDGES]

With no files, it learns which of Python's own packages a function is from, by the words in its
signature and the functions that it calls. NODES has a row for each node: its name, its features and
its class. EDGES has two names in each row. Cora's `cora.content` and `cora.cites` are such files.
"""

from __future__ import annotations

import argparse
import ast
import re
import sysconfig
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray as HostArray

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.examples.tables import number, read_table
from ndgrad.gluon import nn
from ndgrad.io.text import is_word
from ndgrad.ndarray import NDArray
from ndgrad.sparse import CSRNDArray

PACKAGES = "asyncio", "email", "http", "importlib", "logging", "multiprocessing"
HEADS, WIDTH, DROPOUT = 8, 8, 0.5


class Graph(NamedTuple):
    features: CSRNDArray
    classes: list[str]
    edges: list[tuple[int, int]]


class Attention(gluon.Block):
    """Each node takes a mean of its neighbours' features, with weights that each head learns."""

    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.project = nn.Dense(heads * width, use_bias=False)
        self.attention = self.params.get("attention", shape=(2, 1, heads, width))
        self.shape = -1, heads, width

    def forward(self, x: NDArray, edges: CSRNDArray) -> NDArray:
        h = self.project(x).reshape(self.shape)
        own, other = (h * self.attention.data()).sum(axis=3)
        # An edge's score, own[i] + other[j], is the product of (own[i], 1) and (1, other[j]).
        ones = nd.ones_like(own)
        scores = nd.sparse.sddmm(edges, nd.stack(own, ones, axis=2), nd.stack(ones, other, axis=2))
        weights = nd.sparse.softmax(edges, nd.LeakyReLU(scores, slope=0.2))
        return nd.flatten(nd.sparse.dot(edges, h, values=nd.Dropout(weights, DROPOUT)))


class Network(gluon.Block):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.hidden, self.output = Attention(HEADS, WIDTH), Attention(1, classes)

    def forward(self, x: CSRNDArray, edges: CSRNDArray) -> NDArray:
        h = self.hidden(x.with_values(nd.Dropout(x.values(), DROPOUT)), edges)
        y: NDArray = self.output(nd.Dropout(nd.LeakyReLU(h, act_type="elu"), DROPOUT), edges)
        return y


def library_graph() -> Graph:
    """Functions, each joined to those that it calls by a name that few others have."""
    root = Path(sysconfig.get_path("stdlib"))
    found = [
        (package, node)
        for package in PACKAGES
        for path in sorted((root / package).glob("*.py"))
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
    ]
    named, words, cells, edges = defaultdict(list), dict[str, int](), [], []
    for i, (_, function) in enumerate(found):
        named[function.name].append(i)
        text = " ".join([function.name, *(argument.arg for argument in function.args.args)])
        cells += [(i, words.setdefault(word, len(words))) for word in re.findall("[a-z]+", text)]
    for i, (_, function) in enumerate(found):
        calls = (node.func for node in ast.walk(function) if isinstance(node, ast.Call))
        names = {getattr(call, "attr", None) or getattr(call, "id", "") for call in calls}
        edges += [(i, j) for name in names if len(named[name]) <= 3 for j in named[name]]
    rows, columns = np.transpose(cells)
    features = nd.sparse.csr_matrix(([1] * len(rows), (rows, columns)), (len(found), len(words)))
    return Graph(features, [package for package, _ in found], edges)


def file_graph(nodes_path: Path, edges_path: Path) -> Graph:
    nodes, pairs = read_table(nodes_path), read_table(edges_path)
    if len(first := nodes[min(nodes)]) < 3:
        raise ValueError(f"{nodes_path} needs a name, at least one feature and a class in each row")
    if all(map(is_word, first[1:-1])):
        del nodes[min(nodes)]  # a header
    numbers = {row[0]: i for i, row in enumerate(nodes.values())}
    if len(numbers) != len(nodes) or len(nodes) < 10:
        raise ValueError(f"{nodes_path} needs at least 10 nodes, each with a name of its own")
    if not numbers.keys() & pairs[min(pairs)][:2] and is_word(pairs[min(pairs)][0]):
        del pairs[min(pairs)]
    for line, pair in pairs.items():
        if len(pair) != 2 or not numbers.keys() >= set(pair):
            raise ValueError(f"{edges_path}, line {line}: {pair} are not two of the nodes' names")
    if unknown := [line for line, row in nodes.items() if not row[-1]]:
        raise ValueError(f"{nodes_path}, line {unknown[0]}: the class is missing")
    values = [[number(cell, nodes_path, line) for cell in row[1:-1]] for line, row in nodes.items()]
    edges = [(numbers[a], numbers[b]) for a, b in pairs.values()]
    return Graph(nd.sparse.csr_matrix(values), [row[-1] for row in nodes.values()], edges)


def adjacency(edges: list[tuple[int, int]], nodes: int) -> CSRNDArray:
    """Each edge both ways, and a loop at each node. Only its pattern matters."""
    pairs = [*edges, *((b, a) for a, b in edges), *((i, i) for i in range(nodes))]
    targets, sources = np.transpose(pairs)
    return nd.sparse.csr_matrix(([1] * len(pairs), (targets, sources)), (nodes, nodes))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Classify a graph's nodes with attention.")
    parser.add_argument("files", nargs="*", type=Path, metavar="NODES EDGES")
    parser.add_argument("--epochs", type=int, default=100)
    args = parser.parse_args(argv)
    if len(args.files) not in (0, 2):
        parser.error("give a file of nodes and a file of edges, or neither")
    try:
        graph = file_graph(*args.files) if args.files else library_graph()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    classes: HostArray[np.int64]
    names, classes = np.unique(graph.classes, return_inverse=True)
    x, labels = nd.L2Normalization(graph.features), nd.array(classes)
    edges = adjacency(graph.edges, len(x))
    order = nd.array(np.random.default_rng(0).permutation(len(x)), dtype="int64")
    held_out, training = order[: len(x) // 5], order[len(x) // 5 :]
    print(f"{len(x)} nodes, {len(held_out)} held out, {edges.nnz} edges, {len(names)} classes")

    mx.random.seed(0)
    net = Network(len(names))
    net.initialize(mx.init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02, "wd": 1e-4})
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()

    @mx.jit
    def step() -> NDArray:
        with autograd.record():
            loss: NDArray = criterion(net(x, edges)[training], labels[training])
        loss.backward()
        trainer.step(len(training))
        return loss

    for epoch in range(1, args.epochs + 1):
        loss = step()
        if epoch % 20 == 0 or epoch == args.epochs:
            accuracy = mx.metric.Accuracy()
            accuracy.update(labels[held_out], net(x, edges)[held_out].argmax(axis=1))
            print(
                f"epoch {epoch}: loss {loss.mean():.3f}, held-out accuracy {accuracy.get()[1]:.3f}"
            )


if __name__ == "__main__":
    main()
