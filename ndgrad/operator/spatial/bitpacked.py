"""Binary networks: signs packed into bits, and their products."""

from __future__ import annotations

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, INT32
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_axis
from ndgrad.operator.builtin import Builtin, builtin
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["binarize_pack", "binary_dense"]


@public("binarize_pack")
def binarize_pack(
    data: Array[A], axis: int = -1, out: A | None = None, name: str | None = None
) -> A:
    """Pack the signs of an array into bits, 32 to each int32, for `binary_dense`.

    A bit is 1 where `data >= 0`. The first of each 32 elements is the most significant bit.

    Storage types: dense only.

    Args:
        data: An array whose size on `axis` is a multiple of 32.
        axis: The axis to pack.

    Returns:
        An int32 array that is 32 times shorter on `axis`.

    Examples:
        >>> mx.nd.binarize_pack(mx.nd.array([-1] * 29 + [1, -1, 0])).asnumpy()
        array([5], dtype=int32)
    """
    return _pack(data, params=(axis,), out=out)


def _packed_type(x: Shaped, axis: int) -> Typed:
    return Typed((*x.shape[:axis], x.shape[axis] // 32, *x.shape[axis + 1 :]), INT32)


@builtin("binarize_pack", _packed_type, flat=True)
def _pack(xp: Xp, x: Buffer, axis: int) -> Buffer:
    signs = xp.moveaxis(x >= 0, axis, -1)
    octets = xp.packbits(signs.reshape(-1)).reshape(signs.size // 32, 4)
    # The top octet comes first, and a little-endian word wants it last.
    words = octets[:, ::-1].copy().view("<i4").astype(np.int32, copy=False)
    return xp.moveaxis(words.reshape(*signs.shape[:-1], signs.shape[-1] // 32), -1, axis)


@_pack.check
def _check_pack(x: Shaped, axis: int) -> tuple[int]:
    axis = as_axis(axis, x.ndim)
    if x.shape[axis] % 32:
        raise ValueError(f"axis {axis} has length {x.shape[axis]}, which is no multiple of 32")
    return (axis,)


@public("binary_dense")
def binary_dense(
    data: Array[A], weight: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """Apply a linear layer to packed signs: `data @ weight.T`, with each bit read as +1 or -1.

    Storage types: dense only.

    Args:
        data: The int32 result of `binarize_pack`, of shape `(batch, words)`.
        weight: The int32 result of `binarize_pack`, of shape `(units, words)`.

    Returns:
        A float32 array of shape `(batch, units)`.

    Examples:
        >>> signs = mx.nd.binarize_pack(mx.nd.array([[1] * 32, [1] * 30 + [-1] * 2]))
        >>> mx.nd.binary_dense(signs[:1], signs).asnumpy()
        array([[32., 28.]], dtype=float32)
    """
    return _dense(data, weight, out=out)


def _count_bits(words: Buffer) -> Buffer:
    """Sums of neighbouring fields, which double in width at each step."""
    words = words - ((words >> 1) & 0x55555555)
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    return (((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24  # type: ignore[no-any-return]


@tunable(cpu="spatial.bitpacked", by="weight", least=1 << 10)
def _sign_products(xp: Xp, x: Buffer, weight: Buffer) -> Buffer:
    x, weight = x.view(np.uint32), weight.view(np.uint32)
    differences = xp.zeros((len(x), len(weight)), np.int64)
    for word in range(x.shape[1]):
        differences += _count_bits(x[:, word, None] ^ weight[:, word])
    return (32 * x.shape[1] - 2 * differences).astype(np.float32)  # type: ignore[no-any-return]


_dense = Builtin(
    "binary_dense",
    _sign_products,
    lambda x, weight: Typed((x.shape[0], weight.shape[0]), FLOAT32),
    flat=True,
)


@_dense.check
def _check_dense(x: Shaped, weight: Shaped) -> tuple[()]:
    if x.dtype != np.int32:
        raise TypeError("needs the int32 words that binarize_pack makes")
    if x.ndim != 2 or weight.ndim != 2 or x.shape[1] != weight.shape[1]:
        raise ValueError("needs data of shape (batch, words) and a weight of shape (units, words)")
    return ()
