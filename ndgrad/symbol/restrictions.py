"""The operators that MXNet has, but for fewer shapes, dtypes or attributes than ndgrad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndgrad.core.errors import warn
from ndgrad.operator.shape.arguments import Ints
from ndgrad.symbol.equivalents import EQUIVALENTS, Operand, Rule, rule_for
from ndgrad.symbol.symbol import Symbol, apply


def _rank(x: Operand) -> int | None:
    return None if x.known.shape is None else len(x.known.shape)


def _like(name: str) -> Rule:
    return lambda data, dtype: apply(name, data).astype(dtype) if dtype else None


EQUIVALENTS.update({name: _like(name) for name in ("zeros_like", "ones_like")})


def _channels_first(name: str) -> Rule:
    """MXNet's CPU convolves only with the channels on axis 1."""

    def rule(data: Operand, weight: Operand, *bias: Operand, **options: Any) -> Symbol | None:
        layout = options["layout"] or ""
        if not layout.endswith("C"):
            return None
        last = len(layout) - 1
        first, back = (0, last, *range(1, last)), (0, *range(2, last + 1), 1)
        options["layout"] = "NC" + layout[1:-1]
        inputs = data.transpose(first), weight.transpose(first), *bias
        return apply(name, *inputs, **options).transpose(back)

    return rule


EQUIVALENTS.update({name: _channels_first(name) for name in ("Convolution", "Deconvolution")})


@rule_for("_rnn_param_concat")
def _flat_concat(*arrays: Operand, dim: int, **count: object) -> Symbol | None:
    if all(x.known.shape and len(x.known.shape) == 1 for x in arrays):
        return None
    return apply("_rnn_param_concat", *(x.reshape(-1) for x in arrays), dim=0)


@rule_for("LRN")
def _lrn(data: Operand, axis: int, **options: Any) -> Symbol | None:
    if axis == 1 and _rank(data) in (4, None):
        return None
    axis %= len(data.shape)
    moved = data.swapaxes(1, axis)
    return apply("LRN", moved.reshape(0, 0, -1, 1), **options).reshape_like(moved).swapaxes(1, axis)


@rule_for("reverse")
def _reverse(data: Operand, axis: Ints) -> Symbol | None:
    axes = axis if isinstance(axis, Sequence) else (axis,)
    return data.flip([each % len(data.shape) for each in axes]) if min(axes) < 0 else None


@rule_for("SequenceReverse")
def _sequence_reverse(data: Operand, *lengths: Operand, axis: int, **used: bool) -> Symbol | None:
    if axis == 0:
        return None
    return apply("SequenceReverse", data.swapaxes(0, 1), *lengths, **used).swapaxes(0, 1)


@rule_for("SoftmaxActivation")
def _softmax_activation(data: Operand, mode: str) -> Symbol | None:
    return data.flatten().softmax().reshape_like(data) if mode == "instance" else None


@rule_for("softmax")
def _softmax(data: Operand, *length: Operand, **options: Any) -> Symbol | None:
    """With lengths, MXNet wants integers, of the data's shape without the axis."""
    if not length:
        return None
    lengths, axis = length[0].astype("int32"), options.pop("axis")
    if _rank(data) is None or (_rank(data) == 2 and axis in (1, -1)):
        return apply("softmax", data, lengths, axis=axis, **options)
    return apply("softmax", data, lengths.reshape_like(data.sum(axis)), axis=axis, **options)


@rule_for("CTCLoss")
def _ctc_loss(data: Operand, *others: Operand, **options: Any) -> Symbol | None:
    if all(x.known.dtype is data.known.dtype for x in others):
        return None
    return apply("CTCLoss", data, *(x.astype(data.known.dtype) for x in others), **options)


@rule_for("broadcast_to")
def _broadcast_to(data: Operand, shape: Ints) -> Symbol | None:
    missing = len(shape) - (_rank(data) or len(shape)) if isinstance(shape, Sequence) else 0
    result: Symbol = data
    for _ in range(missing):
        result = result.expand_dims(0)
    return result.broadcast_to(shape) if missing else None


@rule_for("where")
def _where(*inputs: Operand) -> Symbol | None:
    condition, x, y = (each.known.shape for each in inputs)
    if condition is None or x is None or y is None or (x == y and condition in (x, x[:1])):
        return None
    blanks = [
        apply("BlockGrad", each).zeros_like().astype(inputs[1].known.dtype) for each in inputs
    ]
    frame = apply("broadcast_add", apply("broadcast_add", *blanks[:2]), blanks[2])
    spread = (apply("broadcast_add", each, frame.astype(each.known.dtype)) for each in inputs)
    return apply("where", *spread)


@rule_for("gather_nd")
def _gather_nd(data: Operand, indices: Operand) -> Symbol | None:
    if _rank(indices) != 1:
        return None
    taken = apply("gather_nd", data, indices.expand_dims(1))
    return taken.squeeze(0) if len(data.shape) > indices.shape[0] else taken


@rule_for("Pad")
def _pad(
    data: Operand, mode: str, pad_width: Sequence[int], constant_value: float
) -> Symbol | None:
    """MXNet pads only the last axes of images and volumes."""
    if len(pad_width) in (8, 10) and not any(pad_width[:4]):
        return None

    def margin(x: Symbol, axis: int, width: int, is_end: bool) -> Symbol:
        if mode == "reflect":
            bounds = (-1 - width, -1) if is_end else (1, 1 + width)
            return x.slice_axis(axis, *bounds).flip(axis)
        edge = x.slice_axis(axis, *((-1, None) if is_end else (0, 1))).repeat(width, axis)
        return edge if mode == "edge" else edge.zeros_like() + constant_value

    result: Symbol = data
    for axis, (before, after) in enumerate(zip(pad_width[::2], pad_width[1::2], strict=True)):
        start = [margin(result, axis, before, False)] if before else []
        end = [margin(result, axis, after, True)] if after else []
        result = apply("concat", *start, result, *end, dim=axis) if start or end else result
    return result


@rule_for("_square_sum")
def _square_sum(data: Operand, **options: Any) -> Symbol | None:
    return data.square().sum(**options) if data.known.stype == "default" else None


@rule_for("_contrib_Proposal")
def _proposal(*inputs: Operand, **options: Any) -> Symbol:
    """MXNet's takes one image at a time."""
    return apply("_contrib_MultiProposal", *inputs, **options)


@rule_for("RNN")
def _rnn(*inputs: Operand, **options: Any) -> None:
    if options["use_sequence_length"] or options["lstm_state_clip_min"] is not None:
        warn("export: on a CPU, MXNet's RNN ignores sequence lengths and the clipping of states")


@rule_for("Pooling")
def _pooling(data: Operand, pool_type: str, pooling_convention: str, **others: object) -> None:
    if pooling_convention == "same" and (pool_type != "max" or _rank(data) not in (3, None)):
        raise NotImplementedError("MXNet pools by the convention 'same' only for 1-D maxima")


def _image_flip(axis: int) -> Rule:
    """MXNet's own takes no batches, and loses the middle line of an odd size."""
    return lambda data: _reverse(data, axis) if _rank(data) else None


EQUIVALENTS.update(_image_flip_left_right=_image_flip(-2), _image_flip_top_bottom=_image_flip(-3))
