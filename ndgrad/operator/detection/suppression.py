"""Non-maximum suppression: of boxes that overlap, only the best stays."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_float, as_int, one_of
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.detection.geometry import FORMATS, converted, converted_gradient, overlaps
from ndgrad.operator.registry import public
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tunable, widened

__all__ = ["box_nms", "box_non_maximum_suppression"]

_PAIRS_AT_ONCE = 1 << 23
_SORTING_COST = 8  # for each entry, beside that of partitioning


def ranked(xp: Xp, scores: Buffer, valid: Buffer, most: int) -> tuple[Buffer, Buffer]:
    """Each row's valid positions, best first, and how many there are: at most `most`, if positive.

    Ties keep their order. Rows are padded with 0 to the length of the longest.
    """
    batch, size = scores.shape
    most = most if 0 < most < size else size
    if most < size and _SORTING_COST * valid.sum().item() > valid.size:  # leave few to sort
        least = xp.partition(xp.where(valid, scores, -np.inf), size - most, 1)[:, size - most]
        valid = valid & (scores >= least[:, None])
    places = xp.flatnonzero(valid)
    rows, columns = places // size, places % size
    starts = xp.searchsorted(rows, xp.arange(batch + 1))
    counts = starts[1:] - starts[:-1]
    order = xp.zeros((batch, counts.max().item() if batch else 0), np.int64)
    if len(places):
        by_score = xp.lexsort(xp.stack([-scores[rows, columns], rows]))
        order[rows, xp.arange(len(rows)) - starts[rows]] = columns[by_score]
    return order[:, :most], xp.minimum(counts, most)


def picked(xp: Xp, x: Buffer, order: Buffer) -> Buffer:
    """`x[i, order[i]]` for each image `i`."""
    return x[xp.arange(len(x))[:, None], order]  # type: ignore[no-any-return]


@tunable(cpu="detection.boxes", by="boxes", least=1 << 9)
def survivors(
    xp: Xp, boxes: Buffer, classes: Buffer, counts: Buffer, threshold: float, most: int
) -> Buffer:
    """Which boxes no earlier survivor of their class overlaps by more than `threshold`.

    `boxes` is (images, n, 4) corners, of which each image uses its first `counts`. Only the first
    `most` survivors are marked.
    """
    batch, size = classes.shape
    alive, numbers = xp.arange(size) < counts[:, None], xp.arange(size)
    step = max(1, _PAIRS_AT_ONCE // max(1, batch * size))
    for start in range(0, size, step):
        block, rest = slice(start, start + step), slice(start, None)
        beats = overlaps(xp, boxes[:, block], boxes[:, rest]) > threshold
        beats &= classes[:, block, None] == classes[:, None, rest]
        beats &= numbers[block, None] < numbers[rest]
        # Each round settles one more link of the longest chain of boxes that beat one another.
        entered = kept = alive[:, block]
        while True:
            before = kept
            kept = entered & ~(beats[:, :, :step] & before[:, :, None]).any(axis=1)
            if (kept == before).all().item():
                break
        alive[:, rest] &= ~(beats & kept[:, :, None]).any(axis=1)
        if (alive[:, : start + step].sum(axis=1) >= most).all().item():
            break
    return alive & (xp.cumsum(alive, 1) <= most)


@public("box_nms", "box_non_maximum_suppression", "_contrib_box_nms",
        "_contrib_box_non_maximum_suppression")  # fmt: skip
def box_nms(
    data: Array[A],
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: str = "corner",
    out_format: str = "corner",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply non-maximum suppression: sort boxes by score, and drop those that a better one covers.

    Each row that is kept passes its gradient to the row that it came from.

    Storage types: dense only.

    Args:
        data: Detections, of shape `(..., boxes, columns)`. By default a row is (class, score, left,
            top, right, bottom).
        overlap_thresh: A box is dropped if its intersection over union with a kept one exceeds
            this.
        valid_thresh: Rows whose score is not above this are dropped.
        topk: Only this many of the best rows enter the suppression, or all if it is negative. With
            0, no row is dropped or moved.
        coord_start: The first of the box's four columns.
        score_index: The column of the score.
        id_index: The column of the class, or -1 for none. If it is given, only boxes of one class
            suppress each other.
        background_id: Rows of this class are dropped, if `id_index` is given.
        force_suppress: Whether boxes of different classes also suppress each other.
        in_format: "corner" for (left, top, right, bottom), or "center" for (x, y, width, height).
        out_format: The format of the result's boxes, with the same choices.

    Returns:
        An array with the shape of `data`. It holds the kept rows, best first, and then rows of -1.

    Examples:
        >>> rows = mx.nd.array([[0, 0.5, 0, 0, 10, 10], [0, 0.75, 0, 0, 10, 11]])
        >>> mx.nd.contrib.box_nms(rows).asnumpy()
        array([[ 0.  ,  0.75,  0.  ,  0.  , 10.  , 11.  ],
               [-1.  , -1.  , -1.  , -1.  , -1.  , -1.  ]], dtype=float32)
    """
    thresholds, columns = (overlap_thresh, valid_thresh, topk), (coord_start, score_index, id_index)
    params = *thresholds, *columns, background_id, force_suppress, in_format, out_format
    return _nms(data, params=params, out=out)


box_non_maximum_suppression = box_nms


class _Rules(NamedTuple):
    overlap_thresh: float
    valid_thresh: float
    topk: int
    coord_start: int
    score_index: int
    id_index: int
    background_id: int
    force_suppress: bool
    in_format: str
    out_format: str

    def reformatted(self, xp: Xp, rows: Buffer, convert: Kernel) -> Buffer:
        """`rows` with `convert` applied to their boxes."""
        if self.in_format == self.out_format:
            return rows
        first, stop = self.coord_start, self.coord_start + 4
        boxes = convert(xp, rows[:, first:stop], self.in_format, self.out_format)
        return xp.concatenate([rows[:, :first], boxes, rows[:, stop:]], 1)


def _moves(xp: Xp, x: Buffer, rules: _Rules) -> tuple[Buffer, Buffer]:
    """The numbers of the rows that stay, counted over all images, and where they go."""
    batch, size, _ = x.shape
    if not rules.topk:
        return xp.arange(batch * size), xp.arange(batch * size)
    scores = xp.ascontiguousarray(x[..., rules.score_index])
    valid = scores > rules.valid_thresh
    if rules.id_index >= 0:
        valid &= x[..., rules.id_index] != rules.background_id
    order, counts = ranked(xp, scores, valid, rules.topk)
    rows = picked(xp, x, order)
    boxes = rows[..., rules.coord_start : rules.coord_start + 4]
    by_class = rules.id_index >= 0 and not rules.force_suppress
    classes = xp.trunc(rows[..., rules.id_index]) if by_class else xp.zeros(order.shape, x.dtype)
    corners = converted(xp, boxes, rules.in_format, "corner")
    kept = survivors(xp, corners, classes, counts, rules.overlap_thresh, size)
    images, ranks = xp.nonzero(kept)
    places = xp.cumsum(kept, 1)[images, ranks] - 1
    return images * size + order[images, ranks], images * size + places


@builtin("box_nms", like_input, dtypes="float", attributes=_Rules._fields)
@widened
def _nms(xp: Xp, x: Buffer, rules: _Rules) -> Kept:
    sources, targets = _moves(xp, x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]), rules)
    rows = x.reshape(-1, x.shape[-1])
    y = xp.full(rows.shape, -1, x.dtype)
    y[targets] = rules.reformatted(xp, rows[sources], converted)
    return Kept(y.reshape(x.shape), (sources, targets))


@_nms.check
def _check_nms(x: Shaped, *params: object) -> tuple[_Rules]:
    given = _Rules._make(params)
    if x.ndim < 2:
        raise ValueError("data must be (..., detections, columns)")
    one_of(given.in_format, FORMATS, "in_format")
    one_of(given.out_format, FORMATS, "out_format")
    first = as_int(given.coord_start, "coord_start", least=0)
    others = [as_int(given.score_index, "score_index", least=0)]
    others += [given.id_index] * (as_int(given.id_index, "id_index") >= 0)
    columns = {*range(first, first + 4), *others}
    if len(columns) < 4 + len(others) or max(columns) >= x.shape[-1]:
        raise ValueError(
            f"the box from column {first}, the score in column {given.score_index} and any class "
            f"in column {given.id_index} must lie apart within the {x.shape[-1]} columns"
        )
    checked = given._replace(
        overlap_thresh=as_float(given.overlap_thresh, "overlap_thresh"),
        valid_thresh=as_float(given.valid_thresh, "valid_thresh"),
        topk=as_int(given.topk, "topk"),
        background_id=as_int(given.background_id, "background_id"),
    )
    return (checked,)


@_nms.backward(saves=(CHOICE,))
def _backward_nms(
    xp: Xp, wrt: Wrt, dy: Buffer, moves: tuple[Buffer, Buffer], rules: _Rules
) -> Buffer:
    (sources, targets), rows = moves, dy.reshape(-1, dy.shape[-1])
    dx = xp.zeros(rows.shape, dy.dtype)
    dx[sources] = rules.reformatted(xp, rows[targets], converted_gradient)
    return dx.reshape(dy.shape)
