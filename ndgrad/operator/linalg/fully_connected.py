"""The fully connected layer."""

from __future__ import annotations

import math

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage, to_dense
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.matmul import multiply, product_gradients, reshaped
from ndgrad.operator.kernels.totals import bias_gradient
from ndgrad.operator.linalg import blocks
from ndgrad.operator.linalg.folding import folded, folds, unfolded
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public

__all__ = ["FullyConnected"]


@public("FullyConnected")
def FullyConnected(
    data: Array[A],
    weight: Array[A],
    bias: Array[A] | None = None,
    num_hidden: int | None = None,
    no_bias: bool = False,
    flatten: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply a linear layer: `data @ weight.T + bias`.

    Storage types: any input may be CSR or row-sparse, provided that sparse data has one example in
    each row. The result is dense.

    Args:
        data: The inputs, of shape `(batch, ...)`.
        weight: A matrix of shape `(num_hidden, features)`.
        bias: A vector of shape `(num_hidden,)`, or a column of that length.
        num_hidden: The number of outputs. If it is left out, it is read from `weight`.
        no_bias: Whether the layer has no bias. Passing a `bias` is then an error.
        flatten: Whether the features are all axes of `data` but the first, rather than the last
            axis alone.

    Returns:
        An array of shape `(batch, num_hidden)`, or `(*data.shape[:-1], num_hidden)` without
        `flatten`.

    Examples:
        >>> x, weight, bias = mx.nd.ones((1, 3)), mx.nd.ones((2, 3)), mx.nd.ones(2)
        >>> mx.nd.FullyConnected(x, weight, bias, num_hidden=2).asnumpy()
        array([[4., 4.]], dtype=float32)
    """
    return _fully_connected(data, weight, bias, params=(num_hidden, no_bias, flatten), out=out)


@builtin(
    "FullyConnected",
    lambda x, weight, bias, split: (*x.shape[:split], weight.shape[0]),
    takes_out=True,
    fusion=Fusion.AT_OUTPUT,
    optional=(2,),
)
def _fully_connected(
    xp: Xp, x: Buffer, weight: Buffer, bias: Buffer | None, split: int, out: Buffer | None = None
) -> Buffer:
    y = multiply(xp, folded(x, split), weight.T, out, None if bias is None else bias.reshape(-1))
    return reshaped(y, (*x.shape[:split], y.shape[1]), out)


def _split(shape: Shape, flatten: bool) -> int:
    """How many leading axes count the examples."""
    return 1 if flatten else len(shape) - 1


@_fully_connected.check
def _check(
    x: Shaped, weight: Shaped, bias: Shaped, num_hidden: int | None, no_bias: bool, flatten: bool
) -> tuple[int]:
    split = _split(x.shape, flatten)
    units = weight.shape[0] if num_hidden is None else as_int(num_hidden, "num_hidden", 0)
    expected = units, math.prod(x.shape[split:])
    if weight.shape != expected:
        raise ValueError(f"weight has shape {weight.shape}, but {expected} is needed")
    if bias is not None:
        if no_bias:
            raise ValueError("a bias was given with no_bias=True")
        if bias.shape not in ((units,), (units, 1)):
            raise ValueError(f"bias has shape {bias.shape}, but {(units,)} is needed")
    return (split,)


@_fully_connected.parameter_shapes
def _parameter_shapes(
    shape: Shape, num_hidden: int | None, no_bias: bool, flatten: bool
) -> dict[int, Shape]:
    units = as_int(num_hidden, "num_hidden", 0)
    return {1: (units, math.prod(shape[_split(shape, flatten) :])), 2: (units,)}


def _sparse_data_has_one_example_a_row(
    x: Shaped, weight: Shaped, bias: Shaped | None, split: int
) -> bool:
    return folds(x, split)


@_fully_connected.route(
    "sparse", "any", "any", gives="default", when=_sparse_data_has_one_example_a_row
)
@_fully_connected.route("default", "sparse", "any", gives="default")
@_fully_connected.route("default", "default", "sparse", gives="default")
def _fully_connected_sparse(
    xp: Xp, x: Storage, weight: Storage, bias: Storage, split: int
) -> Buffer:
    y = blocks.product(xp, folded(x, split), weight, False, True, "default")
    if bias is not None:
        y += to_dense(xp, bias).reshape(-1)
    return unfolded(xp, y, (*x.shape[:split], y.shape[1]))  # type: ignore[no-any-return]


@_fully_connected.backward(saves=(0, 1))
def _backward_fully_connected(
    xp: Xp, wrt: Wrt, dy: Storage, x: Storage, weight: Storage, split: int
) -> Gradients:
    dy = folded(to_dense(xp, dy), split)
    sparse = isinstance(x, Sparse) or isinstance(weight, Sparse)
    gradients = blocks.product_gradients if sparse else product_gradients
    dx, dweight = gradients(xp, wrt, dy, folded(x, split), weight, False, True)  # type: ignore[arg-type]
    dbias = None
    if wrt[2] is not None:
        out = wrt[2].out
        sums = bias_gradient(xp, dy, None if out is None else out.reshape(-1))
        dbias = reshaped(sums, wrt[2].shape, out)
    return unfolded(xp, dx, x.shape), dweight, dbias


def _sparse_data_had_one_example_a_row(
    dy: Storage, x: Storage, weight: Storage, split: int
) -> bool:
    return folds(x, split)


_backward_fully_connected.route(
    "any", "any", "any", gives="default", when=_sparse_data_had_one_example_a_row
)(_backward_fully_connected.kernel)
