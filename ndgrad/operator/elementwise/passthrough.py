"""Operators that gather, stop, scale or recast what flows through a network."""

from __future__ import annotations

import math

from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.canonical import add_into
from ndgrad.core.dtypes import DType, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import check_count, one_of_them_is_sparse
from ndgrad.operator.builtin import Builtin, builtin, like_input
from ndgrad.operator.dispatch import Out
from ndgrad.operator.elementwise.families import Entrywise, differentiate, keep_sparse, unchanged
from ndgrad.operator.kernels.formula import Formula, refuse_bool
from ndgrad.operator.kernels.patterns import union
from ndgrad.operator.plan import Fusion, Typed
from ndgrad.operator.registry import public

__all__ = [
    "BlockGrad", "ElementWiseSum", "add_n", "amp_cast", "amp_multicast", "make_loss",
    "stop_gradient",
]  # fmt: skip


@public("add_n", "ElementWiseSum")
def add_n(
    *args: Array[A], num_args: int | None = None, out: A | None = None, name: str | None = None
) -> A:
    """The sum of any number of arrays, entry by entry.

    Storage types: row-sparse inputs give row-sparse, and any other mix of sparse inputs gives CSR.
    With a dense input the result is dense, but no input is made dense.

    Args:
        *args: Arrays of one shape and dtype, as separate arguments.
        num_args: The number of arrays. If it is given, it is checked.

    Examples:
        >>> x = mx.nd.array([1, 2])
        >>> mx.nd.add_n(x, x, x).asnumpy()
        array([3., 6.], dtype=float32)
    """
    return _add_n(*args, params=(num_args,), out=out)


ElementWiseSum = add_n
_SUM = Formula(lambda xp, first, *rest: sum(rest, first))


@builtin("add_n", like_input, takes_out=True, variadic=True)
def _add_n(xp: Xp, arrays: list[Buffer], out: Buffer | None = None) -> Buffer:
    return _SUM(xp, *arrays, out=out)


@_add_n.check
def _check_add_n(arrays: list[Shaped], num_args: int | None) -> tuple[()]:
    check_count(arrays, num_args, "num_args")
    refuse_bool(arrays[0].dtype)
    if any(x.shape != arrays[0].shape for x in arrays):
        raise ValueError("the shapes differ")
    return ()


@_add_n.route("row_sparse", ..., gives="row_sparse")
def _add_sparse(xp: Xp, arrays: list[Sparse]) -> Sparse:
    if len(arrays) == 1:
        return arrays[0]
    half = len(arrays) // 2  # in halves, so that no entry is merged more than log(n) times
    left, right = union(xp, _add_sparse(xp, arrays[:half]), _add_sparse(xp, arrays[half:]))
    return left.with_data(left.data + right)


_add_n.route("sparse", ..., gives="csr")(_add_sparse)


@_add_n.route("any", ..., gives="default", when=one_of_them_is_sparse)
def _add_mixed(xp: Xp, arrays: list[Storage]) -> Buffer:
    dense = [x for x in arrays if not isinstance(x, Sparse)]
    total = dense[0].copy() if len(dense) == 1 else _SUM(xp, *dense)
    for x in arrays:
        if isinstance(x, Sparse):
            add_into(xp, total, x)
    return total


@_add_n.backward()
def _backward_add_n(xp: Xp, wrt: Wrt, dy: Storage) -> list[Storage]:
    return [dy] * len(wrt)


_backward_add_n.route("sparse", gives="same")(_backward_add_n.kernel)


@public("BlockGrad", "stop_gradient")
def BlockGrad(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """A copy through which no gradient flows. `NDArray.detach` gives a view instead.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: The array to treat as a constant.
    """
    return _block_grad(data, out=out)


stop_gradient = BlockGrad
_block_grad = Builtin("BlockGrad", unchanged, like_input, fusion=Fusion.INJECTIVE, flat=True)
_block_grad.route("sparse", gives="same")(unchanged)


@public("make_loss")
def make_loss(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """A copy that acts as a loss: its input's gradient is 1, whatever gradient reaches it.

    Storage types: CSR and row-sparse stay sparse. The gradient is dense.

    Args:
        data: The values of the loss, of any shape.
    """
    return _make_loss(data, out=out)


_make_loss = Builtin("make_loss", unchanged, like_input, fusion=Fusion.INJECTIVE)
_make_loss.route("sparse", gives="same")(unchanged)
_backward_make_loss = _make_loss.backward()(lambda xp, wrt, dy: xp.ones(dy.shape, dy.dtype))
_backward_make_loss.is_loss = True
_backward_make_loss.route("sparse", gives="default")(_backward_make_loss.kernel)


@public("div_sqrt_dim", "_contrib_div_sqrt_dim")
def div_sqrt_dim(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """`data / sqrt(data.shape[-1])`, the scaling of the queries in dot-product attention.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: An array of floats, of any shape.
    """
    return _div_sqrt_dim(data, out=out)


_div_sqrt_dim = Entrywise("div_sqrt_dim", lambda xp, x, root: x / root, dtypes="float")
_div_sqrt_dim.check(lambda x: (math.sqrt(x.shape[-1]),))
keep_sparse(_div_sqrt_dim, always=True)
differentiate(_div_sqrt_dim, lambda xp, dy, root: dy / root, saves=())


@public("amp_cast")
def amp_cast(data: Array[A], dtype: DTypeLike, out: A | None = None, name: str | None = None) -> A:
    """A copy of a float array in another dtype, for mixed precision.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: The array to convert. One of integers or bools is copied, and keeps its dtype.
        dtype: The dtype that floats are converted to.
    """
    return _amp_cast(data, params=(dtype,), out=out)


def _amp_type(x: Shaped, dtype: DType) -> Typed:
    return Typed(x.shape, dtype if x.dtype.kind == "f" else x.dtype)


@builtin("amp_cast", _amp_type)
def _amp_cast(xp: Xp, x: Storage, dtype: DType) -> Storage:
    return x.astype(dtype) if x.dtype.kind == "f" else x


_amp_cast.check(lambda x, dtype: (as_dtype(dtype),))
_amp_cast.route("sparse", gives="same")(_amp_cast.kernel)
differentiate(_amp_cast, unchanged)


@public("amp_multicast")
def amp_multicast(
    *data: Array[A],
    num_outputs: int | None = None,
    cast_narrow: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> list[A]:
    """Copies of several arrays in the widest float dtype among them, for mixed precision.

    Storage types: dense only.

    Args:
        *data: The arrays, as separate arguments. Those of integers or bools keep their dtypes.
        num_outputs: The number of arrays. If it is given, it is checked.
        cast_narrow: Convert to the narrowest float dtype among them instead.

    Returns:
        A list with a copy of each array.
    """
    return _amp_multicast.call_list(*data, params=(num_outputs, cast_narrow), out=out)


@builtin(
    "amp_multicast",
    lambda arrays, dtype: [_amp_type(x, dtype) for x in arrays],
    dtypes="any",
    variadic=True,
)
def _amp_multicast(xp: Xp, arrays: list[Buffer], dtype: DType) -> list[Buffer]:
    return [_amp_cast.kernel(xp, x, dtype) for x in arrays]


@_amp_multicast.check
def _check_multicast(arrays: list[Shaped], count: int | None, narrow: bool) -> tuple[DType | None]:
    check_count(arrays, count, "num_outputs")
    floats = sorted((x.dtype for x in arrays if x.dtype.kind == "f"), reverse=not narrow)
    return (floats[0] if floats else None,)


_amp_multicast.backward()(lambda xp, wrt, dy, dtype: dy)
