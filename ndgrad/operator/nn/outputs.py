"""Output layers: the result is a prediction, and the gradient is that of a loss on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import around, as_float, as_fraction, one_of
from ndgrad.operator.backward import OUTPUT, Gradients
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.nn.cross_entropy import refuse_unknown_classes
from ndgrad.operator.nn.probabilities import along, normalized_exp
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = [
    "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput", "MakeLoss",
    "SVMOutput", "Softmax", "SoftmaxOutput",
]  # fmt: skip

_NORMALIZATIONS = ("null", "batch", "valid")


@public("SoftmaxOutput", "Softmax")
def SoftmaxOutput(
    data: Array[A],
    label: Array[A] | None = None,
    grad_scale: float = 1.0,
    ignore_label: float = -1.0,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: str = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply softmax, and in the backward pass give the gradient of the cross-entropy loss.

    This is an output layer: its result is the prediction, and the loss is never computed. The
    gradient of `data` is

        grad_scale * (softmax(data) - target) / count

    where `target` is the one-hot form of `label`. By default, the classes lie on all axes but the
    first, taken together.

    Storage types: dense only.

    Args:
        data: Scores, usually of shape `(batch, classes)`.
        label: One class number for each softmax, or probabilities with the shape of `data`. It may
            be left out when only predicting.
        grad_scale: A factor on the gradient.
        ignore_label: The class number that gets a zero gradient, with `use_ignore`.
        multi_output: Whether `data` is `(batch, classes, ...)`, with a softmax over axis 1 at each
            position.
        use_ignore: Whether to apply `ignore_label`.
        preserve_shape: Whether the classes lie on the last axis alone.
        normalization: Chooses `count`. With "null" it is 1, or the number of positions in an
            example with `multi_output`. With "batch" it is the number of labels, and with "valid"
            the number that are not ignored.
        out_grad: Whether to multiply by the gradient that arrives from later layers, which is
            otherwise not used.
        smooth_alpha: Label smoothing: the true class's target is `1 - smooth_alpha`, and the other
            classes share the rest equally.

    Returns:
        Probabilities with the shape of `data`.

    Examples:
        >>> x = mx.nd.zeros((1, 2))
        >>> x.attach_grad()
        >>> with mx.autograd.record():
        ...     y = mx.nd.SoftmaxOutput(x, mx.nd.array([1]))
        >>> y.backward()
        >>> y.asnumpy(), x.grad.asnumpy()
        (array([[0.5, 0.5]], dtype=float32), array([[ 0.5, -0.5]], dtype=float32))
    """
    ignored = ignore_label if use_ignore else None
    loss = grad_scale, ignored, normalization, out_grad, smooth_alpha  # plain, so the plan is kept
    return _softmax_output(data, label, params=(multi_output, preserve_shape, loss), out=out)


Softmax = SoftmaxOutput  # its old name


@public("LinearRegressionOutput")
def LinearRegressionOutput(
    data: Array[A],
    label: Array[A] | None = None,
    grad_scale: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Return `data`, and in the backward pass give the gradient of the squared error.

    The gradient of `data` is `grad_scale * (data - label) / n`, where `n` is the number of outputs
    of one example. The gradient that arrives from later layers is not used.

    Storage types: dense only.

    Args:
        data: Predictions, of shape `(batch, ...)`.
        label: A target for each element of `data`. It may be left out when only predicting.
        grad_scale: A factor on the gradient.
    """
    return _linear(data, label, params=(grad_scale,), out=out)


@public("LogisticRegressionOutput")
def LogisticRegressionOutput(
    data: Array[A],
    label: Array[A] | None = None,
    grad_scale: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply the sigmoid, and in the backward pass give the gradient of binary cross-entropy.

    The gradient of `data` is `grad_scale * (sigmoid(data) - label) / n`, where `n` is the number of
    outputs of one example. The gradient that arrives from later layers is not used.

    Storage types: dense only.

    Args:
        data: Scores before the sigmoid, of shape `(batch, ...)`.
        label: A target for each element of `data`. It may be left out when only predicting.
        grad_scale: A factor on the gradient.

    Returns:
        Probabilities with the shape of `data`.
    """
    return _logistic(data, label, params=(grad_scale,), out=out)


@public("MAERegressionOutput")
def MAERegressionOutput(
    data: Array[A],
    label: Array[A] | None = None,
    grad_scale: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Return `data`, and in the backward pass give the gradient of the absolute error.

    The gradient of `data` is `grad_scale * sign(data - label) / n`, where `n` is the number of
    outputs of one example. The gradient that arrives from later layers is not used.

    Storage types: dense only.

    Args:
        data: Predictions, of shape `(batch, ...)`.
        label: A target for each element of `data`. It may be left out when only predicting.
        grad_scale: A factor on the gradient.
    """
    return _absolute(data, label, params=(grad_scale,), out=out)


@public("SVMOutput")
def SVMOutput(
    data: Array[A],
    label: Array[A] | None = None,
    margin: float = 1.0,
    regularization_coefficient: float = 1.0,
    use_linear: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Return `data`, and in the backward pass give the gradient of a one-against-all hinge loss.

    The loss of a score is `max(0, margin - score)**2` for the true class, and
    `max(0, margin + score)**2` for each other class. The gradient that arrives from later layers is
    not used.

    Storage types: dense only.

    Args:
        data: Scores, of shape `(batch, classes)`.
        label: Class numbers, of shape `(batch,)`. It may be left out when only predicting.
        margin: How far each score should lie on its side of zero.
        regularization_coefficient: A factor on the loss.
        use_linear: Whether to leave the loss unsquared.
    """
    return _svm(data, label, params=(margin, regularization_coefficient, use_linear), out=out)


@public("MakeLoss")
def MakeLoss(
    data: Array[A],
    grad_scale: float = 1.0,
    valid_thresh: float = 0.0,
    normalization: str = "null",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Return `data`, and mark it as a loss: each element's gradient is `grad_scale / count`.

    The gradient that arrives from later layers is not used.

    Storage types: dense only.

    Args:
        data: The values of a loss, of shape `(batch, ...)`.
        grad_scale: A factor on the gradient.
        valid_thresh: The value above which an element counts as valid.
        normalization: Chooses `count`: 1 for "null", the batch size for "batch", or the number of
            valid elements for "valid".
    """
    return _make_loss(data, params=(grad_scale, valid_thresh, normalization), out=out)


class _Loss(NamedTuple):
    grad_scale: float
    ignored: float | None
    normalization: str
    out_grad: bool
    smooth_alpha: float


def _require(label: Buffer | None) -> None:
    if label is None:
        raise ValueError("the gradient needs a label, and none was given")


@builtin("SoftmaxOutput", like_input, dtypes="float", indices=(1,), optional=(1,))
def _softmax_output(xp: Xp, x: Buffer, label: Buffer | None, shape: Shape, loss: _Loss) -> Buffer:
    if label is not None and label.shape != x.shape:
        refuse_unknown_classes(label, shape[1], loss.ignored is None or label != loss.ignored)
    return normalized_exp(xp, x.reshape(shape), None, 1, 1.0, False).reshape(x.shape)


@_softmax_output.parameter_shapes
def _label_shape(
    shape: Shape, multi_output: bool, preserve_shape: bool, loss: object
) -> dict[int, Shape]:
    if multi_output:
        return {1: (shape[0], math.prod(shape[2:])) if shape[2:] else shape[:1]}
    return {1: (shape[:-1] if preserve_shape else shape[:1]) or (1,)}


@_softmax_output.check
def _check_softmax_output(
    x: Shaped,
    label: Shaped | None,
    multi_output: bool,
    preserve_shape: bool,
    given: Sequence[object],
) -> tuple[Shape, _Loss]:
    loss = _Loss._make(given)
    one_of(loss.normalization, _NORMALIZATIONS, "normalization")
    as_fraction(loss.smooth_alpha, "smooth_alpha")
    last = x.ndim - 1
    first = last if preserve_shape and not multi_output else 1
    shape = around(x.shape, first, 1 if multi_output else last)
    if label is not None and label.shape == x.shape:
        if loss.ignored is not None or loss.smooth_alpha:
            raise ValueError("use_ignore and smooth_alpha need class numbers, not probabilities")
    elif label is not None and math.prod(label.shape) != shape[0] * shape[2]:
        raise ValueError(f"label must have {shape[0] * shape[2]} entries, or the data's shape")
    return shape, loss._replace(grad_scale=as_float(loss.grad_scale, "grad_scale"))


@_softmax_output.backward(saves=(OUTPUT, 1), once=True)
@widened
def _backward_softmax_output(
    xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer, label: Buffer, shape: Shape, loss: _Loss
) -> Gradients:
    _require(label)
    examples, classes, positions = shape
    count = max(positions * (1 if loss.normalization == "null" else examples), 1)
    if label.shape == y.shape:
        dx = y - label
    else:
        dx, label = y.reshape(shape), label.reshape(examples, 1, positions)
        others = loss.smooth_alpha / max(classes - 1, 1)
        dx = xp.where(along(xp, dx, 1) == label // 1, dx - (1 - loss.smooth_alpha), dx - others)
        if loss.ignored is not None:
            used = label != loss.ignored
            dx = xp.where(used, dx, 0)
            if loss.normalization == "valid":
                count = xp.maximum(used.sum(), 1).astype(y.dtype)  # type: ignore[assignment]
    dx = dx.reshape(y.shape) * (loss.grad_scale / count)
    return dx * dy if loss.out_grad else dx, None


def _check_regression(x: Shaped, label: Shaped | None, grad_scale: float) -> tuple[float]:
    if label is not None and (label.shape[0], math.prod(label.shape)) != (
        x.shape[0],
        math.prod(x.shape),
    ):
        raise ValueError("label must have an entry for each entry of the data")
    return (as_float(grad_scale, "grad_scale") / max(math.prod(x.shape[1:]), 1),)


def _regression(
    name: str, predict: Callable[..., Buffer], slope: Callable[..., Buffer]
) -> Operator:
    @builtin(name, like_input, dtypes="float", indices=(1,), optional=(1,))
    def operator(xp: Xp, x: Buffer, label: Buffer | None, scale: float) -> Buffer:
        return predict(xp, x)

    @operator.backward(saves=(OUTPUT, 1), once=True)
    @widened
    def gradient(xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer, label: Buffer, scale: float) -> Gradients:
        _require(label)
        return slope(xp, y - label.reshape(y.shape)) * scale, wrt[1] and xp.zeros_like(label)

    operator.check(_check_regression)
    operator.parameter_shapes(lambda shape, _: {1: shape[:1] if shape[1:] == (1,) else shape})
    return operator


_linear = _regression("LinearRegressionOutput", lambda xp, x: x, lambda xp, error: error)
_absolute = _regression("MAERegressionOutput", lambda xp, x: x, lambda xp, error: xp.sign(error))
_logistic = _regression(
    "LogisticRegressionOutput", widened(lambda xp, x: 1 / (1 + xp.exp(-x))), lambda xp, error: error
)


@builtin("SVMOutput", like_input, dtypes="float", indices=(1,), optional=(1,))
def _svm(xp: Xp, x: Buffer, label: Buffer | None, *params: float) -> Buffer:
    if label is not None:
        refuse_unknown_classes(label, math.prod(x.shape[1:]), True)
    return x


_svm.parameter_shapes(lambda shape, *_: {1: shape[:1]})


@_svm.check
def _check_svm(
    x: Shaped,
    label: Shaped | None,
    margin: float,
    regularization_coefficient: float,
    use_linear: bool,
) -> tuple[float, float, bool]:
    if label is not None and math.prod(label.shape) != x.shape[0]:
        raise ValueError(f"label must have {x.shape[0]} entries")
    scale = as_float(regularization_coefficient, "regularization_coefficient")
    return as_float(margin, "margin"), scale, bool(use_linear)


@_svm.backward(saves=(OUTPUT, 1), once=True)
def _backward_svm(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    y: Buffer,
    label: Buffer,
    margin: float,
    scale: float,
    linear: bool,
) -> Gradients:
    _require(label)
    scores = y.reshape(len(y), math.prod(y.shape[1:]))
    signs = xp.where(along(xp, scores, 1) == label.reshape(-1, 1) // 1, -1, 1).astype(y.dtype)
    shortfalls = xp.maximum(margin + signs * scores, 0)
    slopes = xp.sign(shortfalls) if linear else 2 * shortfalls
    return (scale * signs * slopes).reshape(y.shape), None


@builtin("MakeLoss", like_input, dtypes="float")
def _make_loss(xp: Xp, x: Buffer, scale: float, valid_thresh: float | None) -> Buffer:
    return x


@_make_loss.check
def _check_make_loss(
    x: Shaped, grad_scale: float, valid_thresh: float, normalization: str
) -> tuple[float, float | None]:
    one_of(normalization, _NORMALIZATIONS, "normalization")
    count = max(x.shape[0], 1) if normalization == "batch" else 1
    threshold = as_float(valid_thresh, "valid_thresh") if normalization == "valid" else None
    return as_float(grad_scale, "grad_scale") / count, threshold


@_make_loss.backward(saves=(0,))
def _backward_make_loss(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, scale: float, valid_thresh: float | None
) -> Buffer:
    count = 1 if valid_thresh is None else xp.maximum((x > valid_thresh).sum(), 1)
    return xp.full(x.shape, scale, np.float64) / count  # type: ignore[no-any-return]


for _layer in _softmax_output, _linear, _absolute, _logistic, _svm, _make_loss:
    _layer.gradient.is_loss = True
