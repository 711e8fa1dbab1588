"""Exported models as people publish them, and shapes that only a graph reveals."""

import json

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import close, noise, temp_file


def imported(nodes, inputs, weights=None):
    """The block whose output is the last node: a name, `(name, attrs)` or `(op, attrs, inputs)`."""
    listed, places = [], {}
    for node in nodes:
        node = (node, {}) if isinstance(node, str) else node
        name, attrs, sources = (*node, [])[:3]
        entry = {"op": name if sources else "null", "name": name}
        entry["attrs"] = {key: str(value) for key, value in attrs.items()}
        entry["inputs"] = [[places[source], 0, 0] for source in sources]
        places[name] = len(listed)
        listed.append(entry)
    graph = {"nodes": listed, "heads": [[len(listed) - 1, 0, 0]]}
    graph["attrs"] = {"mxnet_version": ["int", 10901]}
    params = weights and temp_file(name="params")
    if weights:
        mx.nd.save(params, {name: mx.nd.array(values) for name, values in weights.items()})
    return mx.gluon.SymbolBlock.imports(temp_file(json.dumps(graph).encode()), inputs, params)


def test_import_with_reshaped_label():
    """A label that reaches only the output layer is not needed, even through a Reshape."""
    dense = "FullyConnected", {"num_hidden": 2, "no_bias": True}, ["x", "w"]
    flat, output = ("Reshape", {"shape": (-1,)}, ["y"]), ["FullyConnected", "Reshape"]
    nodes = ["x", "w", dense, "y", flat, ("SoftmaxOutput", {}, output)]
    close(imported(nodes, ["x"], {"arg:w": [[0], [np.log(3)]]})(mx.nd.ones((1, 1))), [[0.25, 0.75]])


def test_import_crop_like():
    net, a = (
        imported(["a", "b", ("Crop", {"num_args": 2}, ["a", "b"])], ["a", "b"]),
        noise(1, 2, 4, 4),
    )
    close(net(mx.nd.array(a), mx.nd.zeros((1, 1, 3, 2))), a[:, :, :3, :2])


def test_import_box_nms():
    options = {"overlap_thresh": 0.45, "valid_thresh": 0.01, "topk": 400, "id_index": 0}
    options |= {"score_index": 1, "coord_start": 2, "force_suppress": False}
    net = imported(["x", ("_contrib_box_nms", options, ["x"])], ["x"])
    worse, better = [0, 0.5, 0, 0, 10, 10], [0, 0.75, 0, 0, 10, 11]
    close(net(mx.nd.array([[worse, better]])), [[better, [-1] * 6]])


def test_import_multibox_prior():
    net = imported(
        ["x", ("_contrib_MultiBoxPrior", {"sizes": (0.5,), "ratios": (1,)}, ["x"])], ["x"]
    )
    close(net(mx.nd.zeros((1, 1, 1, 1))), [[[0.25, 0.25, 0.75, 0.75]]])


def test_import_registered_custom_operator():
    class Triple(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 3)

    @mx.operator.register("triple")
    class Description(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Triple()

    close(imported(["x", ("Custom", {"op_type": "triple"}, ["x"])], ["x"])(mx.nd.ones(2)), [3, 3])


def test_import_follows_the_saved_initializer():
    scale = "scale", {"__init__": '["constant", {"value": 20}]', "__shape__": (1,)}
    net = imported(["x", scale, ("broadcast_mul", {}, ["x", "scale"])], ["x"])
    net.initialize()
    close(net(mx.nd.array([1, 2])), [20, 40])


def test_deferred_weight_behind_an_operator():
    class Signs(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(2, 0), allow_deferred_init=True)

        def hybrid_forward(self, F, x, weight):
            return F.FullyConnected(x, F.sign(weight), no_bias=True, num_hidden=2)

    net = Signs()
    net.initialize(mx.init.Constant(-3))
    close(net(mx.nd.array([[1, 2, 4]])), [[-7, -7]])


def test_sync_batch_norm_on_one_device():
    net = mx.gluon.contrib.nn.SyncBatchNorm(in_channels=1, num_devices=1)
    net.initialize()
    with mx.autograd.record():
        y = net(mx.nd.array([0, 4]).reshape(2, 1, 1, 1))
    close(y.reshape(-1), [-1, 1])
