"""The Fourier transform and the count sketch, of which compact bilinear pooling is made."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.rows import summed, valid_indices
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["count_sketch", "fft", "ifft"]


@public("fft", "_contrib_fft")
def fft(
    data: Array[A], compute_size: int = 128, out: A | None = None, name: str | None = None
) -> A:
    """Compute the discrete Fourier transform of real data along the last axis.

    Coefficient `k` is `sum(data[j] * exp(-2 * pi * 1j * j * k / n) for j)`.

    Storage types: dense only.

    Args:
        data: Floats of shape `(..., n)`.
        compute_size: Accepted for compatibility; it has no effect.

    Returns:
        An array of shape `(..., 2 * n)`, in which real and imaginary parts alternate.

    Examples:
        >>> mx.nd.contrib.fft(mx.nd.array([[1, 3]])).asnumpy()
        array([[ 4.,  0., -2.,  0.]], dtype=float32)
    """
    return _fft(data, out=out)


@public("ifft", "_contrib_ifft")
def ifft(
    data: Array[A], compute_size: int = 128, out: A | None = None, name: str | None = None
) -> A:
    """Compute the real part of the inverse Fourier transform along the last axis, unscaled.

    Element `j` is the real part of `sum(z[k] * exp(2 * pi * 1j * j * k / n) for k)`, so
    `ifft(fft(x))` is `n * x`.

    Storage types: dense only.

    Args:
        data: The coefficients `z`, of shape `(..., 2 * n)`, with real and imaginary parts
            alternating.
        compute_size: Accepted for compatibility; it has no effect.

    Returns:
        An array of shape `(..., n)`.
    """
    return _ifft(data, out=out)


@builtin("fft", lambda x: (*x.shape[:-1], 2 * x.shape[-1]), dtypes="float")
@widened
def _fft(xp: Xp, x: Buffer) -> Buffer:
    return xp.ascontiguousarray(xp.fft.fft(x)).view(x.dtype)  # type: ignore[attr-defined]


@builtin("ifft", lambda x: (*x.shape[:-1], x.shape[-1] // 2), dtypes="float")
@widened
def _ifft(xp: Xp, x: Buffer) -> Buffer:
    pairs = xp.ascontiguousarray(x).view(np.promote_types(x.dtype, np.complex64))
    return xp.fft.ifft(pairs, norm="forward").real  # type: ignore[attr-defined, no-any-return]


@_ifft.check
def _check_ifft(x: Shaped) -> tuple[()]:
    if x.shape[-1] % 2:
        raise ValueError("the last axis must hold pairs of real and imaginary parts")
    return ()


# Each is the other's transpose.
_fft.backward()(lambda xp, wrt, dy: backend_of(xp).primitive(_ifft.kernel, _ifft.gradient, [dy]))
_ifft.backward()(lambda xp, wrt, dy: backend_of(xp).primitive(_fft.kernel, _fft.gradient, [dy]))


@public("count_sketch", "_contrib_count_sketch")
def count_sketch(
    data: Array[A],
    h: Array[A],
    s: Array[A],
    out_dim: int,
    processing_batch_size: int = 32,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Project the last axis by a count sketch: `result[..., h[i]] += s[i] * data[..., i]`.

    Storage types: dense only.

    Args:
        data: Floats of shape `(..., n)`.
        h: The `n` target positions, each from 0 to `out_dim - 1`.
        s: The `n` signs, each 1 or -1.
        out_dim: The size of the result's last axis.
        processing_batch_size: Accepted for compatibility; it has no effect.

    Returns:
        An array of shape `(..., out_dim)`.
    """
    return _sketch(data, h, s, params=(out_dim,), out=out)


@builtin(
    "count_sketch", lambda x, h, s, size: (*x.shape[:-1], size), dtypes="float", indices=(1, 2)
)
def _sketch(xp: Xp, x: Buffer, places: Buffer, signs: Buffer, size: int) -> Buffer:
    ids, count = valid_indices(xp, places.reshape(-1), size, "raise"), math.prod(x.shape[:-1])
    terms = x.reshape(count, len(ids)) * signs.reshape(-1).astype(x.dtype)
    return summed(xp, terms.T, ids, (size, count)).T.reshape(*x.shape[:-1], size)


@_sketch.check
def _check_sketch(x: Shaped, places: Shaped, signs: Shaped, out_dim: int) -> tuple[int]:
    if not math.prod(places.shape) == math.prod(signs.shape) == x.shape[-1]:
        raise ValueError(f"h and s must have {x.shape[-1]} entries each")
    return (as_int(out_dim, "out_dim", least=1),)


@_sketch.backward(saves=(1, 2))
def _backward_sketch(
    xp: Xp, wrt: Wrt, dy: Buffer, places: Buffer, signs: Buffer, size: int
) -> Gradients:
    return dy[..., places.reshape(-1).astype(np.int64)] * signs.reshape(-1), None, None
