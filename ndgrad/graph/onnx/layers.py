"""Dense layers, activations, softmaxes and normalisation."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from ndgrad.core.dtypes import FLOAT16, FLOAT32, INT64
from ndgrad.graph.onnx.builder import Builder, Value
from ndgrad.graph.onnx.table import converts
from ndgrad.operator.arguments import Axis, as_axes

_ACTIVATIONS = {
    "relu": "Relu", "sigmoid": "Sigmoid", "softrelu": "Softplus", "softsign": "Softsign",
    "tanh": "Tanh",
}  # fmt: skip


@converts(
    *("_copy", "BlockGrad", "make_loss", "MakeLoss", "cast_storage", "Cast", "amp_cast"),
    *("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput", "_contrib_gradientmultiplier"),
)
def _unchanged(x: Value, *labels: Value | None, **training: object) -> Value:
    return x


@converts("amp_multicast")
def _all_unchanged(*inputs: Value, **dtypes: object) -> list[Value]:
    return list(inputs)


@converts("Dropout")
def _dropout(x: Value, *, p: float, axes: Axis) -> Value:
    return x


@converts("add_n")
def _add_n(*inputs: Value) -> Value:
    return functools.reduce(operator.add, inputs)


@converts("FullyConnected")
def _fully_connected(x: Value, weight: Value, bias: Value | None, *, flatten: bool) -> Value:
    x = x.op("Flatten", axis=1) if flatten and x.ndim != 2 else x
    if x.ndim == 2:
        return x.op("Gemm", weight, bias, transB=1)
    y = x @ weight.transpose((1, 0))
    return y if bias is None else y + bias


@converts("Activation")
def _activation(x: Value, *, act_type: str) -> Value:
    return x.op(_ACTIVATIONS[act_type])


converts("relu")(lambda x: x.op("Relu"))
converts("sigmoid", "LogisticRegressionOutput")(lambda x, *labels: x.op("Sigmoid"))


@converts("LeakyReLU")
def _rectifier(
    x: Value,
    gamma: Value | None,
    *,
    act_type: str,
    slope: float,
    lower_bound: float,
    upper_bound: float,
) -> Value:
    if gamma is not None:
        return x.op("PRelu", gamma.along(0, max(1, x.ndim - 1)) if gamma.ndim == 1 else gamma)
    if act_type == "gelu":  # in the form that runtimes recognise
        return x * ((x / math.sqrt(2)).op("Erf") + 1) * 0.5
    if act_type == "selu":
        return x.op("Selu")
    slope = (lower_bound + upper_bound) / 2 if act_type == "rrelu" else slope
    return x.op("Elu" if act_type == "elu" else "LeakyRelu", alpha=float(slope))


@converts("clip")
def _clip(x: Value, *, a_min: float | None, a_max: float | None) -> Value:
    return x.op("Clip", a_min, a_max)


@converts("_contrib_div_sqrt_dim")
def _div_sqrt_dim(x: Value) -> Value:
    return over_root(x, x.size(-1))


def over_root(x: Value, size: int | Value) -> Value:
    return x / (math.sqrt(size) if isinstance(size, int) else size.cast(x.dtype).op("Sqrt"))


def _logits(x: Value, temperature: float | None, dtype: str | None) -> Value:
    x = x.cast(np.promote_types(x.dtype, dtype or x.dtype))
    return x if temperature in (None, 1) else x / temperature


@converts("softmax")
def _softmax(
    x: Value, lengths: Value | None, *, axis: int, temperature: float | None, dtype: str | None
) -> Value:
    x = _logits(x, temperature, dtype)
    if lengths is None:
        return x.op("Softmax", axis=axis)
    places = x.builder.arange(x.size(axis)).along(axis, x.ndim)
    live = places < lengths.cast(INT64).unsqueeze(*[axis % x.ndim] * (x.ndim > 1))
    return live.where(live.where(x, -math.inf).op("Softmax", axis=axis), 0)


@converts("log_softmax")
def _log_softmax(x: Value, *, axis: int, temperature: float | None, dtype: str | None) -> Value:
    return _logits(x, temperature, dtype).op("LogSoftmax", axis=axis)


@converts("softmin")
def _softmin(x: Value, *, axis: int, temperature: float | None, dtype: str | None) -> Value:
    return _logits(x, temperature, dtype).op("Neg").op("Softmax", axis=axis)


@converts("SoftmaxOutput")
def _softmax_output(
    x: Value, label: Value | None, *, multi_output: bool, preserve_shape: bool
) -> Value:
    if multi_output or preserve_shape or x.ndim == 2:
        return x.op("Softmax", axis=1 if multi_output else -1)
    return x.op("Flatten", axis=1).op("Softmax", axis=1).reshape(x.sizes)


@converts("SoftmaxActivation")
def _softmax_activation(x: Value, *, mode: str) -> Value:
    return _softmax_output(x, None, multi_output=mode == "channel", preserve_shape=False)


@converts("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm")
def _batch_norm(
    x: Value, *parameters: Value, builder: Builder, eps: float, fix_gamma: bool, axis: int = 1
) -> Value:
    gamma, *others = parameters
    if fix_gamma:
        gamma = builder.full(gamma.sizes, 1, gamma.dtype)
    x = x.cast(gamma.dtype)  # the statistics of float16 data may not fit in float16
    x = x.moveaxis(axis, 1) if (has_channels := x.ndim > 1) else x.unsqueeze(0)
    y = x.op("BatchNormalization", gamma, *others, epsilon=float(eps))
    return y.moveaxis(1, axis) if has_channels else y.at(0, 0)


@converts("_contrib_BatchNormWithReLU")
def _batch_norm_relu(
    *inputs: Value, builder: Builder, eps: float, fix_gamma: bool, axis: int
) -> Value:
    return _batch_norm(*inputs, builder=builder, eps=eps, fix_gamma=fix_gamma, axis=axis).op("Relu")


@converts("LayerNorm")
def _layer_norm(x: Value, gamma: Value, beta: Value, *, axis: int, eps: float) -> Value:
    x = x.cast(gamma.dtype).moveaxis(axis, -1)
    return x.op("LayerNormalization", gamma, beta, epsilon=float(eps)).moveaxis(-1, axis)


@converts("InstanceNorm")
def _instance_norm(x: Value, gamma: Value, beta: Value, *, eps: float) -> Value:
    return x.cast(gamma.dtype).op("InstanceNormalization", gamma, beta, epsilon=float(eps))


@converts("GroupNorm")
def _group_norm(x: Value, gamma: Value, beta: Value, *, num_groups: int, eps: float) -> Value:
    groups = x.reshape([x.size(0), num_groups, -1])
    return _instance_norm(groups, gamma, beta, eps=eps).reshape(x.sizes)


def _widened(x: Value) -> Value:
    return x.cast(FLOAT32) if x.dtype == FLOAT16 else x


@converts("L2Normalization")
def _l2_normalization(x: Value, *, eps: float, mode: str) -> Value:
    axes = {"instance": range(1, x.ndim), "channel": [1], "spatial": range(2, x.ndim)}[mode]
    x = _widened(x)
    return x / ((x * x).reduce("Sum", axes) + eps).op("Sqrt")


@converts("l2_normalize")
def _l2_normalize(x: Value, *, axis: Axis, eps: float) -> Value:
    x = _widened(x)
    return x / (x * x).reduce("Sum", as_axes(axis, x.ndim)).op("Max", eps).op("Sqrt")


@converts("LRN")
def _lrn(x: Value, *, alpha: float, beta: float, knorm: float, nsize: int, axis: int) -> Value:
    x = x.moveaxis(axis, 1)
    images = x if x.ndim == 4 else x.reshape([x.size(0), x.size(1), -1, 1])  # as runtimes want
    y = images.op("LRN", alpha=float(alpha), beta=float(beta), bias=float(knorm), size=nsize)
    return (y if x.ndim == 4 else y.reshape(x.sizes)).moveaxis(1, axis)
