"""Batches of sequences of different lengths. Of the first two axes, `axis` is time."""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import Scalar, as_scalar, one_of
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.kernels.rows import as_integers
from ndgrad.operator.registry import public

__all__ = ["SequenceLast", "SequenceMask", "SequenceReverse"]


def _check(x: Shaped, lengths: Shaped | None, use_lengths: bool, axis: int) -> tuple[int]:
    one_of(axis, (0, 1), "axis")
    if x.ndim < 2:
        raise ValueError("data must have an axis for time and one for the batch")
    if bool(use_lengths) != (lengths is not None):
        raise ValueError("sequence_length and use_sequence_length=True must be given together")
    if lengths is not None and lengths.shape != (x.shape[1 - axis],):
        raise ValueError(f"sequence_length must have shape {(x.shape[1 - axis],)}")
    return (int(axis),)


def _lengths(xp: Xp, given: Buffer | None, shape: Shape, axis: int, least: int) -> Buffer:
    """Each sequence's length, which is refused unless it is from `least` to the axis's size."""
    steps = shape[axis]
    if given is None and steps >= least:
        return xp.full(shape[1 - axis], steps)
    if given is not None:
        lengths = as_integers(xp, given)
        if ((lengths >= least) & (lengths <= steps)).all().item():
            return lengths
    raise IndexError(f"every sequence's length must be from {least} to {steps}")


@public("SequenceMask")
def SequenceMask(
    data: Array[A],
    sequence_length: Array[A] | None = None,
    use_sequence_length: bool = False,
    value: Scalar = 0,
    axis: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of a padded batch of sequences, with `value` beyond the end of each one.

    Storage types: dense only.

    Args:
        data: Sequences of shape `(time, batch, ...)`, or `(batch, time, ...)` if `axis` is 1.
        sequence_length: The length of each sequence, of shape `(batch,)`. Without it, nothing is
            masked.
        use_sequence_length: Must be true exactly when `sequence_length` is given.
        value: What the padding becomes.
        axis: The axis of time, 0 or 1.

    Examples:
        >>> mx.nd.SequenceMask(mx.nd.ones((2, 3)), mx.nd.array([1, 3]), True, axis=1).asnumpy()
        array([[1., 0., 0.],
               [1., 1., 1.]], dtype=float32)
    """
    return _mask(data, sequence_length, params=(use_sequence_length, axis, value), out=out)


@builtin("SequenceMask", like_input, indices=(1,), optional=(1,))
def _mask(xp: Xp, x: Buffer, lengths: Buffer | None, axis: int, value: float) -> Kept:
    if lengths is None:
        return Kept(x, None)
    inside = xp.arange(x.shape[axis])[:, None] < as_integers(xp, lengths)
    inside = (inside.T if axis else inside).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
    return Kept(xp.where(inside, x, x.dtype.type(value)), inside)


@_mask.check
def _check_mask(
    x: Shaped, lengths: Shaped | None, use_lengths: bool, axis: int, value: Scalar
) -> tuple[int, float]:
    return *_check(x, lengths, use_lengths, axis), as_scalar(value, x.dtype)


@_mask.backward(saves=(CHOICE,))
def _backward_mask(
    xp: Xp, wrt: Wrt, dy: Buffer, inside: Buffer | None, *params: object
) -> Gradients:
    return dy if inside is None else xp.where(inside, dy, 0), None


@public("SequenceLast")
def SequenceLast(
    data: Array[A],
    sequence_length: Array[A] | None = None,
    use_sequence_length: bool = False,
    axis: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The last step of each sequence in a padded batch.

    Storage types: dense only.

    Args:
        data: Sequences of shape `(time, batch, ...)`, or `(batch, time, ...)` if `axis` is 1.
        sequence_length: The length of each sequence, from 1 to `time`, of shape `(batch,)`. Without
            it, every sequence has the full length.
        use_sequence_length: Must be true exactly when `sequence_length` is given.
        axis: The axis of time, 0 or 1.

    Returns:
        An array of shape `(batch, ...)`.

    Examples:
        >>> batch = mx.nd.array([[1, 2, 0], [3, 4, 5]])
        >>> mx.nd.SequenceLast(batch, mx.nd.array([2, 3]), True, axis=1).asnumpy()
        array([2., 5.], dtype=float32)
    """
    return _last(data, sequence_length, params=(use_sequence_length, axis), out=out)


@builtin(
    "SequenceLast",
    lambda x, lengths, axis: (x.shape[1 - axis], *x.shape[2:]),
    indices=(1,),
    optional=(1,),
)
def _last(xp: Xp, x: Buffer, lengths: Buffer | None, axis: int) -> Kept:
    times, batch = _lengths(xp, lengths, x.shape, axis, 1) - 1, xp.arange(x.shape[1 - axis])
    key = (batch, times) if axis else (times, batch)
    return Kept(x[key], key)


_last.check(_check)


@_last.backward(saves=(CHOICE,))
def _backward_last(
    xp: Xp, wrt: Wrt, dy: Buffer, key: tuple[Buffer, Buffer], axis: int
) -> Gradients:
    if wrt[0] is None:
        return None, None
    dx = xp.zeros(wrt[0].shape, dy.dtype)
    dx[key] = dy
    return dx, None


@public("SequenceReverse")
def SequenceReverse(
    data: Array[A],
    sequence_length: Array[A] | None = None,
    use_sequence_length: bool = False,
    axis: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of a padded batch with each sequence reversed. The padding stays in place.

    Storage types: dense only.

    Args:
        data: Sequences of shape `(time, batch, ...)`, or `(batch, time, ...)` if `axis` is 1.
        sequence_length: The length of each sequence, from 0 to `time`, of shape `(batch,)`. Without
            it, every sequence has the full length.
        use_sequence_length: Must be true exactly when `sequence_length` is given.
        axis: The axis of time, 0 or 1.

    Examples:
        >>> mx.nd.SequenceReverse(mx.nd.array([[1, 2, 0]]), mx.nd.array([2]), True, 1).asnumpy()
        array([[2., 1., 0.]], dtype=float32)
    """
    return _reverse(data, sequence_length, params=(use_sequence_length, axis), out=out)


@builtin("SequenceReverse", like_input, indices=(1,), optional=(1,))
def _reverse(xp: Xp, x: Buffer, lengths: Buffer | None, axis: int) -> Kept:
    ends = _lengths(xp, lengths, x.shape, axis, 0)
    times, batch = xp.arange(x.shape[axis])[:, None], xp.arange(len(ends))
    times = xp.where(times < ends, ends - 1 - times, times)
    key = (batch[:, None], times.T) if axis else (times, batch)
    return Kept(x[key], key)


_reverse.check(_check)
for _operator in (_mask, _last, _reverse):
    _operator.parameter_shapes(lambda shape, used, axis, *_: {1: shape[1 - axis : 2 - axis]})
_reverse.backward(saves=(CHOICE,))(lambda xp, wrt, dy, key, axis: (wrt[0] and dy[key], None))
