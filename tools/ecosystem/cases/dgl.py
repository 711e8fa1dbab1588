"""Message passing, with each of the library's layers."""

import functools

import dgl
import dgl.function as fn
import mxnet as mx
import numpy as np
from dgl.nn import mxnet as layers

from tools.ecosystem.trial import mean_square

NODES, EDGES = 12, 42


def normal(*shape):
    return mx.nd.array(np.random.randn(*shape))


def make_graph():
    pairs = np.random.permutation(np.argwhere(~np.eye(NODES, dtype=bool)))[: EDGES - NODES]
    return dgl.add_self_loop(dgl.graph(tuple(pairs.T.tolist()), num_nodes=NODES))


def layer(make, trial, more=tuple):
    net, graph, features, others = make(), make_graph(), normal(NODES, 5), more()
    features.attach_grad()
    trial.exercise(net, [graph, features, *others], export=False)
    with mx.autograd.record():
        loss = mean_square(net(graph, features, *others))
    loss.backward()
    trial.note("gradient", features.grad)


class Wrapped(mx.gluon.Block):
    """MXNet cannot load these layers' own files, whose names hold no dot."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, *inputs):
        return self.layer(*inputs)


def edge_types():
    return [mx.nd.array(np.random.randint(0, 2, EDGES), dtype="int64")]


def messages(trial):
    graph, features = make_graph(), normal(NODES, 3)
    features.attach_grad()
    graph.ndata["h"], graph.edata["w"] = features, normal(EDGES, 1)
    with mx.autograd.record():
        graph.update_all(fn.u_mul_e("h", "w", "m"), fn.max("m", "a"))
        graph.update_all(
            lambda edges: {"m": edges.src["h"] * edges.dst["a"]},
            lambda nodes: {"b": nodes.mailbox["m"].sum(axis=1)},
        )
        graph.apply_edges(fn.u_dot_v("a", "b", "score"))
        loss = mean_square(layers.edge_softmax(graph, graph.edata["score"]))
    loss.backward()
    trial.note("results", [graph.ndata["b"], loss, features.grad])
    trial.note("adjacency", graph.adjacency_matrix())
    trial.note("subgraph", graph.subgraph([0, 3, 4]).ndata["h"])
    dgl.save_graphs(str(trial.own / "graph.bin"), [graph])
    trial.note("loaded", dgl.load_graphs(str(trial.reference / "graph.bin"))[0][0].ndata["b"])


def readout(trial):
    batch, features = dgl.batch([make_graph(), make_graph()]), normal(2 * NODES, 4)
    for pool in (
        layers.SumPooling(),
        layers.AvgPooling(),
        layers.MaxPooling(),
        layers.SortPooling(3),
    ):
        trial.note(type(pool).__name__, pool(batch, features))
    trial.exercise(layers.Set2Set(4, 2, 1), [batch, features], export=False)


def heterogeneous(trial):
    graph = dgl.heterograph(
        {
            ("user", "follows", "user"): ([0, 1, 2], [1, 2, 0]),
            ("user", "plays", "game"): ([0, 2], [0, 1]),
        }
    )
    net = layers.HeteroGraphConv({name: layers.GraphConv(5, 3) for name in graph.etypes})
    inputs = {"user": normal(3, 5), "game": normal(2, 5)}
    net.initialize()
    trial.share_weights(net)
    trial.train(net, lambda: mean_square([x for _, x in sorted(net(graph, inputs).items())]))


Dense = mx.gluon.nn.Dense
LAYERS = {
    "GraphConv": lambda: layers.GraphConv(5, 4),
    "GATConv": lambda: layers.GATConv(5, 4, num_heads=2),
    "SAGEConv": lambda: layers.SAGEConv(5, 4, "pool"),
    "GINConv": lambda: layers.GINConv(Dense(4), "sum", learn_eps=True),
    "TAGConv": lambda: Wrapped(layers.TAGConv(5, 4)),
    "SGConv": lambda: layers.SGConv(5, 4, k=2),
    "AGNNConv": layers.AGNNConv,
    "EdgeConv": lambda: layers.EdgeConv(5, 4, batch_norm=True),
}
WITH_EDGES = {
    "RelGraphConv": (lambda: Wrapped(layers.RelGraphConv(5, 4, 2, num_bases=1)), edge_types),
    "GatedGraphConv": (lambda: layers.GatedGraphConv(5, 6, 2, 2), edge_types),
    "NNConv": (lambda: layers.NNConv(5, 4, Dense(20), "mean"), lambda: [normal(EDGES, 3)]),
    "GMMConv": (lambda: layers.GMMConv(5, 4, 3, 2), lambda: [normal(EDGES, 3)]),
    "ChebConv": (lambda: layers.ChebConv(5, 4, 3), lambda: [[2.0]]),
}
CASES = {
    **{name: functools.partial(layer, make) for name, make in LAYERS.items()},
    **{
        name: functools.partial(layer, make, more=more) for name, (make, more) in WITH_EDGES.items()
    },
    **{case.__name__: case for case in (messages, readout, heterogeneous)},
}
