"""From pixels to what a network takes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.image.pixels import check_image
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

PerChannel = float | Sequence[float]


@tunable(cpu="image.pixels", least=1 << 13)
def write_planes(xp: Xp, x: Buffer, mean: Buffer, std: Buffer, mirror: bool, out: Buffer) -> Buffer:
    """Fill `out`, whose channels come first, with `(x - mean) / std`. Those are host vectors."""
    shift, divisor = (_per_channel(xp, each, out) for each in (mean, std))
    planes = xp.moveaxis(x[..., ::-1, :] if mirror else x, -1, -3)
    xp.subtract(planes.astype(out.dtype), shift, out=out)
    return xp.divide(out, divisor, out=out)


def _per_channel(xp: Xp, values: Sequence[float] | Buffer, like: Buffer) -> Buffer:
    return backend_of(xp).upload(np.array(values, like.dtype).reshape(-1, 1, 1))


@public("_image_to_tensor", "_image_to_tensor")
def image_to_tensor(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Convert an image to a network's input: move the channels first, and divide by 255.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.

    Returns:
        A float32 array of shape `(channels, height, width)`, or a batch of them.

    Examples:
        >>> mx.nd.image.to_tensor(mx.nd.full((1, 2, 1), 51, dtype="uint8")).asnumpy()
        array([[[0.2, 0.2]]], dtype=float32)
    """
    return _to_tensor(data, out=out)


def _planes(x: Shaped) -> Typed:
    return Typed((*x.shape[:-3], x.shape[-1], *x.shape[-3:-1]), FLOAT32)


@builtin("_image_to_tensor", _planes)
def _to_tensor(xp: Xp, x: Buffer) -> Buffer:
    mean, std = np.zeros(x.shape[-1], FLOAT32), np.full(x.shape[-1], 255, FLOAT32)
    return write_planes(xp, x, mean, std, False, xp.empty(*_planes(x)))


@_to_tensor.check
def _check_to_tensor(x: Shaped) -> tuple[()]:
    check_image(x)
    return ()


@_to_tensor.backward()
def _backward_to_tensor(xp: Xp, wrt: Wanted, dy: Buffer) -> Buffer:
    return xp.divide(dy, 255).swapaxes(-3, -2).swapaxes(-2, -1).astype(wrt[0].dtype)


@public("_image_normalize", "_image_normalize")
def image_normalize(
    data: Array[A],
    mean: PerChannel = 0.0,
    std: PerChannel = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Normalise each channel of an image: `(data - mean) / std`.

    Storage types: dense only.

    Args:
        data: Floats of shape `(channels, height, width)`, as `to_tensor` returns them, or a batch.
        mean: One number, or one for each channel.
        std: One number, or one for each channel.

    Examples:
        >>> mx.nd.image.normalize(mx.nd.ones((2, 1, 1)), mean=(0, 0.5), std=0.5).asnumpy().ravel()
        array([2., 1.], dtype=float32)
    """
    return _normalize(data, params=(_numbers(mean), _numbers(std)), out=out)


def _numbers(given: PerChannel) -> tuple[float, ...]:
    return tuple(np.ravel(given).tolist())


@builtin("_image_normalize", like_input)
def _normalize(xp: Xp, x: Buffer, mean: Sequence[float], std: Sequence[float]) -> Buffer:
    centred = xp.subtract(x, _per_channel(xp, mean, x))
    return xp.divide(centred, _per_channel(xp, std, x), out=centred)


@_normalize.check
def _check_normalize(
    x: Shaped, mean: Sequence[float], std: Sequence[float]
) -> tuple[Sequence[float], Sequence[float]]:
    check_image(x)
    if {len(mean), len(std)} - {1, x.shape[-3]} or x.dtype.kind != "f":
        raise ValueError(
            f"needs floats with {max(len(mean), len(std))} channels first, as from ToTensor, "
            f"not {x.dtype} {x.shape}"
        )
    return mean, std


@_normalize.backward("_backward_image_normalize")
def _backward_normalize(
    xp: Xp, wrt: Wanted, dy: Buffer, mean: Sequence[float], std: Sequence[float]
) -> Buffer:
    return xp.divide(dy, _per_channel(xp, std, dy))
