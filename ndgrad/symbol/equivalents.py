"""The operators that MXNet lacks, in terms of those that it has.

A rule takes a node's inputs and all its attributes. It gives None if MXNet has that very call.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndgrad.core.dtypes import Shape
from ndgrad.graph import Edge, Known
from ndgrad.operator.arguments import Axis
from ndgrad.symbol.symbol import Symbol, apply

Rule = Callable[..., Symbol | None]
EQUIVALENTS: dict[str, Rule] = {}


class Operand(Symbol):
    """An input, with what is known of it."""

    def __init__(self, edge: Edge, known: Known) -> None:
        super().__init__([edge])
        self.known = known

    @property
    def _result_class(self) -> type[Symbol]:
        return Symbol

    @property
    def shape(self) -> Shape:
        """Rules may rely on the number of axes and on sizes of 1, but not on the batch size."""
        if self.known.shape is None:
            raise NotImplementedError(
                "MXNet lacks it; call the block once, so that it can be spelled out"
            )
        return self.known.shape


def rule_for(name: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        EQUIVALENTS[name] = rule
        return rule

    return register


@rule_for("picked_log_softmax")
def _picked_log_softmax(data: Operand, label: Operand, axis: int) -> Symbol:
    return data.log_softmax(axis).pick(label, axis, keepdims=True)


@rule_for("l2_normalize")
def _l2_normalize(data: Operand, axis: Axis, eps: float) -> Symbol:
    squares = data.square().sum(axis, keepdims=True)
    return apply("broadcast_div", data, apply("_maximum_scalar", squares, scalar=eps).sqrt())


@rule_for("logsumexp")
def _logsumexp(data: Operand, axis: Axis, keepdims: bool, **others: Any) -> Symbol:
    shifted = apply("broadcast_sub", data, apply("BlockGrad", data.max(axis, True, **others)))
    total = shifted.exp().sum(axis, keepdims, **others)
    return total.log() + apply("BlockGrad", data.max(axis, keepdims, **others))


@rule_for("scale_shift")
def _scale_shift(data: Operand, scale: Operand, shift: Operand, axis: int) -> Symbol:
    rank = len(data.shape)
    shape = [-1 if each == axis % rank else 1 for each in range(rank)]
    scaled = apply("broadcast_mul", data, scale.reshape(shape))
    return apply("broadcast_add", scaled, shift.reshape(shape))


@rule_for("moveaxis")
def _moveaxis(tensor: Operand, source: Any, destination: Any) -> Symbol:
    sizes = np.moveaxis(np.empty(range(len(tensor.shape))), source, destination).shape
    return tensor.transpose(sizes)  # each axis has its number as its size


@rule_for("matmul")
def _matmul(lhs: Operand, rhs: Operand) -> Symbol:
    if len(rhs.shape) <= 2:
        return apply("dot", lhs, rhs)
    rank = max(len(lhs.shape), len(rhs.shape))
    left: Symbol = lhs
    right: Symbol = rhs
    for _ in range(rank - len(lhs.shape)):
        left = left.expand_dims(0)
    for _ in range(rank - len(rhs.shape)):
        right = right.expand_dims(0)
    # Which side broadcasts may depend on the batch size, so both are spread over their sum's axes.
    corners = [
        apply("BlockGrad", x.slice_axis(-1, 0, 1).slice_axis(-2, 0, 1)) for x in (left, right)
    ]
    frame = apply("broadcast_add", *corners).zeros_like()
    left, right = (apply("broadcast_add", x, frame) for x in (left, right))
    product = apply("batch_dot", left, right)
    return product.squeeze(-2) if len(lhs.shape) == 1 else product


@rule_for("isnan")
def _isnan(data: Operand) -> Symbol:
    return apply("_not_equal", data, data)


@rule_for("isinf")
def _isinf(data: Operand) -> Symbol:
    return apply("_equal_scalar", data.abs(), scalar=math.inf)


@rule_for("isfinite")
def _isfinite(data: Operand) -> Symbol:
    return data.abs() < math.inf


@rule_for("_left_shift_scalar")
def _left_shift(data: Operand, scalar: int, is_int: bool) -> Symbol:
    return data * (1 << scalar)


@rule_for("_right_shift_scalar")
def _right_shift(data: Operand, scalar: int, is_int: bool) -> Symbol:
    return (data - data % (1 << scalar)) / (1 << scalar)


@rule_for("dilate")
def _dilate(data: Operand, strides: int | Sequence[int]) -> Symbol:
    rank = len(data.shape)
    result: Symbol = data
    for axis, stride in enumerate([strides] * rank if isinstance(strides, int) else strides):
        if stride > 1:
            spread = apply("stack", result, *[result.zeros_like()] * (stride - 1), axis=axis + 1)
            result = spread.reshape(*[0] * axis, -3, -2).slice_axis(axis, 0, 1 - stride)
    return result


def _pool3d(kind: str) -> Rule:
    def rule(
        data: Operand,
        pool_size: Any,
        strides: Any,
        padding: Any,
        layout: str,
        ceil_mode: bool,
        count_include_pad: bool | None = None,
    ) -> Symbol:
        spatial = slice(2, 5) if layout == "NCDHW" else slice(1, 4)
        kernel, stride = (
            (x,) * 3 if isinstance(x, int) else x[spatial] if len(x) == 5 else x
            for x in (pool_size, strides)
        )
        if padding == "SAME" and set(stride) == {1}:  # or else it depends on the sizes
            padding = [(size - 1) // 2 for size in kernel] + [size // 2 for size in kernel]
        padding = (
            (0,) * 3 if padding == "VALID" else (padding,) * 3 if type(padding) is int else padding
        )
        if padding == "SAME" or ceil_mode or padding[:3] != padding[-3:]:
            raise NotImplementedError("MXNet pools only with the same padding on both sides")
        options = {"kernel": kernel, "stride": stride, "pad": padding[:3], "layout": layout}
        return apply(
            "Pooling", data, pool_type=kind, count_include_pad=count_include_pad, **options
        )

    return rule


EQUIVALENTS.update(max_pool3d=_pool3d("max"), avg_pool3d=_pool3d("avg"))
