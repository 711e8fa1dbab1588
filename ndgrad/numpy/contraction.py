"""`einsum`, as a series of matrix products."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ndgrad.core.dtypes import as_dtype
from ndgrad.numpy.editing import diagonal
from ndgrad.numpy.operands import ArrayLike, DTypeLike, into, named, promoted, retyped
from ndgrad.numpy.products import arranged, matmul
from ndgrad.numpy.shapes import transpose
from ndgrad.operator.arguments import as_int

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = ["einsum"]

# A letter's code or a user's number. The axes of an ellipsis count back from -1.
Label: TypeAlias = int
Subscripts: TypeAlias = list[Label | None]  # None is an ellipsis


class _Term(NamedTuple):
    array: ndarray
    labels: list[Label]


@named
def einsum(
    *operands: ArrayLike | str,
    out: ndarray | None = None,
    dtype: DTypeLike = None,
    optimize: object = False,
) -> ndarray:
    """Multiply arrays and sum over their shared indices, as subscripts such as "ij,jk->ik" say.

    Each letter names an axis. Letters that do not follow the arrow are summed over, a letter that
    one array repeats takes its diagonal, and "..." stands for further axes, which broadcast.
    Without an arrow, the result has the letters that occur once, in alphabetical order.

    Args:
        *operands: The subscripts, and then the arrays. Or else each array followed by a list of
            integers in place of letters, and then optionally the result's list.
        dtype: A dtype to which the arrays are converted first.
        optimize: A hint that changes nothing. Unlike in NumPy, arrays are always multiplied in
            pairs, the pair with the smallest product first.

    Examples:
        >>> mx.np.einsum("ii", mx.np.eye(3))
        array(3.)
    """
    given, written, wanted = _parsed(operands)
    arrays = promoted(given)
    if dtype is not None:
        arrays = [retyped(x, as_dtype(dtype)) for x in arrays]
    labels = [_expanded(each, x.ndim) for each, x in zip(written, arrays, strict=True)]
    result = _result_labels(labels, wanted)
    sizes: dict[Label, int] = {}
    terms = [_without_repeats(_Term(*pair)) for pair in zip(arrays, labels, strict=True)]
    for term in terms:
        for label, size in zip(term.labels, term.array.shape, strict=True):
            if sizes.setdefault(label, size) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ValueError(f"an index has the sizes {sizes[label]} and {size}")
    terms = [_without_broadcast(term, sizes) for term in terms]
    while len(terms) > 1:
        pairs = {
            pair: _needed(terms, pair, result)
            for pair in itertools.combinations(range(len(terms)), 2)
        }
        i, j = pair = min(pairs, key=lambda pair: math.prod(map(sizes.__getitem__, pairs[pair])))
        product = _multiplied(terms[i], terms[j], pairs[pair])
        terms = [term for position, term in enumerate(terms) if position not in pair] + [product]
    array, left = _summed(terms[0], set(result))
    return into(out, transpose(array, [left.index(label) for label in result]))


def _parsed(operands: Sequence[Any]) -> tuple[Sequence[Any], list[Subscripts], Subscripts | None]:
    """The arrays, their subscripts, and the result's if those are given."""
    if len(operands) < 2:
        raise ValueError("needs subscripts and an array")
    if not isinstance(operands[0], str):
        lists = [*operands[1::2], *operands[len(operands) // 2 * 2 :]]
        numbered = [
            [None if x is ... else as_int(x, "an index", 0) for x in each] for each in lists
        ]
        count = len(operands) // 2
        return operands[: 2 * count : 2], numbered[:count], next(iter(numbered[count:]), None)
    inputs, arrow, output = operands[0].replace(" ", "").partition("->")
    written = list(map(_letters, inputs.split(",")))
    if len(written) != len(operands) - 1:
        raise ValueError(f"{operands[0]!r} is for {len(written)} arrays, not {len(operands) - 1}")
    return operands[1:], written, _letters(output) if arrow else None


def _letters(text: str) -> Subscripts:
    if not all(each.isalpha() for each in text.replace("...", "")):
        raise ValueError(f"subscripts are letters and '...', not {text!r}")
    return [None if each == "." else ord(each) for each in text.replace("...", ".")]


def _expanded(subscripts: Subscripts, rank: int) -> list[Label]:
    ellipses = subscripts.count(None)
    spare = rank - len(subscripts) + ellipses
    if ellipses > 1 or spare < 0 or (spare and not ellipses):
        raise ValueError(f"the subscripts do not fit an array of {rank} axes")
    return [label for x in subscripts for label in (range(-spare, 0) if x is None else (x,))]


def _result_labels(labels: list[list[Label]], wanted: Subscripts | None) -> list[Label]:
    counts = collections.Counter(itertools.chain(*labels))
    if wanted is None:
        return sorted(label for label, count in counts.items() if label < 0 or count == 1)
    spare = sum(label < 0 for label in counts)
    result = _expanded(wanted, len(wanted) - wanted.count(None) + spare)
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise ValueError("each index of the result must occur once there, and in some array")
    return result


def _without_repeats(term: _Term) -> _Term:
    """The diagonal along each label that the term has twice."""
    array, labels = term
    for i, j in itertools.combinations(range(len(labels)), 2):
        if labels[i] == labels[j]:
            if array.shape[i] != array.shape[j]:
                raise ValueError(f"a repeated index has two sizes in the shape {array.shape}")
            others = [label for axis, label in enumerate(labels) if axis not in (i, j)]
            return _without_repeats(_Term(diagonal(array, 0, i, j), [*others, labels[i]]))
    return term


def _without_broadcast(term: _Term, sizes: dict[Label, int]) -> _Term:
    pairs = zip(term.labels, term.array.shape, strict=True)
    labels = [label for label, size in pairs if size == sizes[label]]
    if labels == term.labels:
        return term
    return _Term(term.array.reshape([sizes[label] for label in labels]), labels)


def _needed(terms: list[_Term], pair: tuple[int, int], result: list[Label]) -> set[Label]:
    """The labels that the product of a pair of terms must keep."""
    others = (term.labels for position, term in enumerate(terms) if position not in pair)
    return {*terms[pair[0]].labels, *terms[pair[1]].labels} & set(result).union(*others)


def _summed(term: _Term, kept: set[Label]) -> _Term:
    array, labels = term
    if axes := [axis for axis, label in enumerate(labels) if label not in kept]:
        return _Term(array.sum(axes, array.dtype), [label for label in labels if label in kept])
    return term


def _multiplied(a: _Term, b: _Term, kept: set[Label]) -> _Term:
    a, b = _summed(a, kept | set(b.labels)), _summed(b, kept | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [x for x in shared if x in kept], [x for x in shared if x not in kept]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    left, right = (
        arranged(x.array, *([x.labels.index(label) for label in group] for group in groups))
        for x, groups in ((a, (batch, rows, inner)), (b, (batch, inner, columns)))
    )
    if not inner:
        product = left * right
    elif not (rows or columns) and batch:  # many inner products, which are no work for BLAS
        product = (left.reshape(right.shape) * right).sum(1, left.dtype)
    else:
        product = matmul(left, right if batch else right[0])
    sizes = dict(zip(a.labels + b.labels, a.array.shape + b.array.shape, strict=True))
    labels = batch + rows + columns
    return _Term(product.reshape([sizes[label] for label in labels]), labels)
