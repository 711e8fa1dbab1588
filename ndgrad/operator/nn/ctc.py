"""Connectionist temporal classification.

A label sequence becomes a row of states, with a blank before, between and after its labels. The
sums over paths through them are kept as logarithms in float64.
"""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import one_of
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.nn.cross_entropy import refuse_unknown_classes
from ndgrad.operator.nn.probabilities import normalized_exp
from ndgrad.operator.registry import public

__all__ = ["CTCLoss", "ctc_loss"]


@public("CTCLoss", "CTCLoss", "_contrib_CTCLoss", "_contrib_ctc_loss")
def ctc_loss(
    data: Array[A],
    label: Array[A],
    data_lengths: Array[A] | None = None,
    label_lengths: Array[A] | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: str = "first",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the connectionist temporal classification (CTC) loss of each sequence.

    The loss is `-log(p)`, where `p` is the total probability of all alignments that give the label
    sequence once repeats are merged and blanks removed. A sequence that cannot fit in its time
    steps has an infinite loss and a zero gradient.

    Storage types: dense only.

    Args:
        data: Scores before softmax, of shape `(time, batch, classes)`. The blank is one of the
            classes.
        label: Class numbers, of shape `(batch, length)`, padded at the end.
        data_lengths: The number of time steps of each example, of shape `(batch,)`.
        label_lengths: The number of labels of each example, of shape `(batch,)`. Without it, a
            sequence ends at its first padding value.
        use_data_lengths: Must be true exactly when `data_lengths` is given.
        use_label_lengths: Must be true exactly when `label_lengths` is given.
        blank_label: With "first", the blank is class 0 and labels are padded with 0. With "last",
            it is the last class and labels are padded with -1.

    Returns:
        The losses, of shape `(batch,)`.

    Examples:
        >>> mx.nd.ctc_loss(mx.nd.zeros((2, 1, 2)), mx.nd.array([[1]])).asnumpy()  # -log(3 / 4)
        array([0.2876821], dtype=float32)
    """
    if use_label_lengths and not use_data_lengths and label_lengths is None:
        data_lengths, label_lengths = None, data_lengths  # absent inputs take no position
    params = (use_data_lengths, use_label_lengths, blank_label)
    return _ctc(data, label, data_lengths, label_lengths, params=params, out=out)


CTCLoss = ctc_loss


def check_lengths(lengths: Shaped | None, used: bool, batch: int, what: str) -> None:
    if bool(used) != (lengths is not None):
        raise ValueError(f"give both {what} and use_{what}=True, or neither")
    if lengths is not None and lengths.shape != (batch,):
        raise ValueError(f"{what} must have shape {(batch,)}, not {lengths.shape}")


def as_lengths(lengths: Buffer, most: int, what: str) -> Buffer:
    lengths = lengths.astype(np.float64)
    if not ((lengths >= 0) & (lengths <= most)).all().item():
        raise ValueError(f"{what} must be from 0 to {most}")
    return lengths.astype(np.int64)


def _states(
    xp: Xp, label: Buffer, lengths: Buffer | None, classes: int, blank: int
) -> tuple[Buffer, Buffer]:
    """The class of each state, and each example's last state."""
    label = label.astype(np.float64)
    if lengths is None:
        used = xp.cumsum(label == (0 if blank == 0 else -1), axis=1) == 0
    else:
        used = (
            xp.arange(label.shape[1])
            < as_lengths(lengths, label.shape[1], "label_lengths")[:, None]
        )
    refuse_unknown_classes(label, classes, used)
    label = label.astype(np.int64)
    if ((label == blank) & used).any().item():
        raise ValueError(f"class {blank} is the blank, so it cannot be a label")
    states = xp.full((len(label), 2 * label.shape[1] + 1), blank, np.int64)
    states[:, 1::2] = xp.where(used, label, blank)
    return states, 2 * used.sum(axis=1)


def _skips(xp: Xp, states: Buffer) -> Buffer:
    """0 where a path may jump from a state to the next but one, and -inf where not."""
    return xp.where(states[:, 2:] != states[:, :-2], 0.0, -math.inf)


def _spread(xp: Xp, paths: Buffer, skips: Buffer) -> Buffer:
    """What reaches each state from itself and the two before it."""
    reached = paths.copy()
    reached[:, 1:] = xp.logaddexp(paths[:, 1:], paths[:, :-1])
    reached[:, 2:] = xp.logaddexp(reached[:, 2:], paths[:, :-2] + skips)
    return reached


def _log_probabilities(xp: Xp, x: Buffer) -> Buffer:
    return normalized_exp(xp, x.astype(np.result_type(x.dtype, np.float32)), None, 2, 1.0, True)


def _only(xp: Xp, states: Buffer, position: Buffer | int) -> Buffer:
    """Paths that are all in one state."""
    return xp.where(xp.arange(states.shape[1]) == position, xp.zeros(states.shape), -math.inf)


@builtin("CTCLoss", lambda x, *_: x.shape[1:2], dtypes="float", indices=(1, 2, 3), optional=(2, 3))
def _ctc(
    xp: Xp, x: Buffer, label: Buffer, steps: Buffer | None, lengths: Buffer | None, blank: int
) -> Kept:
    times, batch, classes = x.shape
    steps = xp.full(batch, times) if steps is None else as_lengths(steps, times, "data_lengths")
    states, last = _states(xp, label, lengths, classes, blank)
    examples, skips = xp.arange(batch), _skips(xp, states)
    emitted = _log_probabilities(xp, x)[:, examples[:, None], states]
    prefixes = xp.empty((times + 1, *states.shape))
    prefixes[0] = _only(xp, states, 0)
    for t in range(times):
        prefixes[t + 1] = _spread(xp, prefixes[t], skips) + emitted[t]
    total = _spread(xp, prefixes[steps, examples], skips)[examples, last]
    return Kept((0 - total).astype(x.dtype), (states, last, steps, prefixes[1:], total))


@_ctc.check
def _check(
    x: Shaped,
    label: Shaped,
    steps: Shaped | None,
    lengths: Shaped | None,
    use_steps: bool,
    use_lengths: bool,
    blank: str,
) -> tuple[int]:
    one_of(blank, ("first", "last"), "blank_label")
    if x.ndim != 3 or label.ndim != 2 or label.shape[0] != x.shape[1] or not x.shape[2]:
        raise ValueError("data must be (time, batch, classes), and label (batch, length)")
    check_lengths(steps, use_steps, x.shape[1], "data_lengths")
    check_lengths(lengths, use_lengths, x.shape[1], "label_lengths")
    return (0 if blank == "first" else x.shape[2] - 1,)


@_ctc.backward(saves=(0, CHOICE), once=True)
def _backward_ctc(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    x: Buffer,
    kept: tuple[Buffer, Buffer, Buffer, Buffer, Buffer],
    blank: int,
) -> Gradients:
    states, last, steps, prefixes, total = kept
    log_p, examples = _log_probabilities(xp, x), xp.arange(len(states))[:, None]
    emitted, skips = log_p[:, examples, states], _skips(xp, states)[:, ::-1]
    suffixes = ending = _only(xp, states, last[:, None])
    visits = xp.empty(prefixes.shape)
    for t in reversed(range(len(x))):
        suffixes = _spread(xp, suffixes[:, ::-1], skips)[:, ::-1]
        visits[t] = xp.exp(prefixes[t] + suffixes - total[:, None])
        suffixes = xp.where(t < steps[:, None], suffixes + emitted[t], ending)
    dx, times = xp.exp(log_p), xp.arange(len(x))[:, None, None]
    xp.add.at(dx, (times, examples, states), (-visits).astype(dx.dtype))
    counts = (times < steps[:, None]) & (total != -math.inf)[:, None]
    return xp.where(counts, dx * dy[:, None], 0), None, None, None
