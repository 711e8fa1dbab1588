"""The prediction rows in ONNX Runtime. The conventions are those of `in_mxnet`."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from benchmarks.rows import mobilenet_strides

to_numpy = np.asarray


def prepare(device):
    """Its defaults use every core and every optimisation."""


def wait():
    """A run returns when it is done."""


class Model:
    def __init__(self):
        self.nodes, self.weights = [], []

    def call(self, operator, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.weight(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"y{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, values):
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def convolve(self, x, kernel, stride, relu=True):
        groups, pads = len(kernel) if kernel.shape[1] == 1 else 1, [kernel.shape[2] // 2] * 4
        y = self.call("Conv", x, kernel, strides=[stride] * 2, pads=pads, group=groups)
        ones = np.ones(len(kernel), np.float32)
        y = self.call("BatchNormalization", y, ones, 0 * ones, 0 * ones, ones)
        return self.call("Relu", y) if relu else y

    def classifying(self, x, features, weight):
        pooled = self.call("Flatten", self.call("GlobalAveragePool", features))
        scores = self.call("Gemm", pooled, weight, np.zeros(len(weight), np.float32), transB=1)
        first, last = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in (("x", x.shape), (scores, None))
        )
        graph = helper.make_graph(self.nodes, "model", [first], [last], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return lambda: session.run(None, {"x": x})


def mobilenet_b1(x, *weights):
    model, y = Model(), "x"
    for kernel, stride in zip(weights[:-1], mobilenet_strides(), strict=True):
        y = model.convolve(y, kernel, stride)
    return model.classifying(x, y, weights[-1])


def resnet18_b1(x, *weights):
    model, kernels = Model(), iter(weights[:-1])
    y = model.convolve("x", next(kernels), 2)
    y = model.call("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for first in kernels:
        stride = first.shape[0] // first.shape[1]
        branch = model.convolve(model.convolve(y, first, stride), next(kernels), 1, relu=False)
        skip = model.convolve(y, next(kernels), 2, relu=False) if stride == 2 else y
        y = model.call("Relu", model.call("Add", branch, skip))
    return model.classifying(x, y, weights[-1])
