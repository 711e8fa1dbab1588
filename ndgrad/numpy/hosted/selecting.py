"""Searching, selecting, sets, and applying a Python function along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.numpy.fallback import array_through_numpy, given, through_numpy
from ndgrad.numpy.operands import ArrayLike
from ndgrad.operator.arguments import Axis
from ndgrad.operator.shape.arguments import Ints

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "apply_along_axis", "apply_over_axes", "argpartition", "argwhere", "choose", "compress",
    "count_nonzero", "extract", "flatnonzero", "in1d", "intersect1d", "isin", "ix_", "lexsort",
    "msort", "partition", "piecewise", "rollaxis", "searchsorted", "select", "setdiff1d",
    "setxor1d", "take_along_axis", "tril_indices_from", "trim_zeros", "triu_indices_from",
    "union1d",
]  # fmt: skip


def apply_along_axis(
    func1d: Callable[..., object], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> ndarray:
    """Call a function on each vector along an axis. The result's axes replace that axis.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        func1d: Takes a vector, as a NumPy array, and gives a number or an array.
        axis: The axis along which the vectors lie.
        arr: An array or a nested list.
        *args: More arguments for `func1d`.
        **kwargs: Keyword arguments for `func1d`.
    """
    return array_through_numpy(np.apply_along_axis, func1d, axis, arr, *args, **kwargs)


def apply_over_axes(func: Callable[..., object], a: ArrayLike, axes: Ints) -> ndarray:
    """Reduce several axes in turn with a function. They stay in the result, with size 1.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        func: Called as `func(array, axis)`, with a NumPy array.
        a: An array or a nested list.
        axes: The axes, in the order in which to reduce them.
    """
    return array_through_numpy(np.apply_over_axes, func, a, axes)


def partition(
    a: ArrayLike, kth: Ints, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> ndarray:
    """A copy with no larger entry before position `kth`, and no smaller one after it.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        kth: A position, or several. Each gets the entry that sorting would put there.
        axis: The axis to work along. None flattens the array first.
        kind: The algorithm, which can only be "introselect".
        order: Must be None, since arrays have no named fields.
    """
    return array_through_numpy(np.partition, a, kth, axis, kind, order)


def argpartition(
    a: ArrayLike, kth: Ints, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> ndarray:
    """The int64 indices that put `a` in the order of `partition`.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
        kth: A position, or several. Each gets the entry that sorting would put there.
        axis: The axis to work along. None flattens the array first.
        kind: The algorithm, which can only be "introselect".
        order: Must be None, since arrays have no named fields.
    """
    return array_through_numpy(np.argpartition, a, kth, axis, kind, order)


def msort(a: ArrayLike) -> ndarray:
    """A copy sorted along axis 0. `sort(a, 0)` gives the same, with a gradient.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
    """
    return array_through_numpy(np.sort, a, 0)


def lexsort(keys: ArrayLike, axis: int = -1) -> ndarray:
    """The int64 indices that sort by several keys. The last key decides first.

    NumPy computes it, on the CPU.

    Args:
        keys: A sequence of arrays of one shape, or an array with the keys along its first axis.
        axis: The axis of each key to sort along.
    """
    return array_through_numpy(np.lexsort, keys, axis)


def searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> ndarray:
    """The int64 positions at which to insert values so that a vector stays sorted.

    NumPy computes it, on the CPU.

    Args:
        a: A vector in rising order.
        v: The values, of any shape, which is also the result's.
        side: "left" inserts before equal entries, and "right" after them.
        sorter: Integer indices that sort `a`, if it is not sorted itself.
    """
    return array_through_numpy(np.searchsorted, a, v, side, sorter)


def argwhere(a: ArrayLike) -> ndarray:
    """The int64 indices of the nonzero entries, with shape `(count, a.ndim)`.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
    """
    return array_through_numpy(np.argwhere, a)


def flatnonzero(a: ArrayLike) -> ndarray:
    """The int64 positions of the nonzero entries in the flattened array.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
    """
    return array_through_numpy(np.flatnonzero, a)


def count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Any:
    """The number of nonzero entries.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to count along. None means all.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return through_numpy(np.count_nonzero, a, axis, keepdims=keepdims)


def trim_zeros(
    filt: ArrayLike, trim: str = "fb", axis: int | Sequence[int] | None = None
) -> ndarray:
    """A vector without its leading or trailing zeros.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        filt: A vector.
        trim: "f" trims the front, "b" the back, and "fb" both.
        axis: For an array of more axes, those to trim; by default all. It needs NumPy 2.2.
    """
    return array_through_numpy(np.trim_zeros, filt, trim, **given(axis=axis))


def choose(
    a: ArrayLike, choices: ArrayLike, out: ndarray | None = None, mode: str = "raise"
) -> ndarray:
    """Take each entry from one of several arrays: `result[i] = choices[a[i]][i]`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: Integers, which number the choices.
        choices: A sequence of arrays that broadcast against `a`.
        mode: For a number out of range: "raise", "wrap" or "clip".
    """
    return array_through_numpy(np.choose, a, choices, out=out, mode=mode)


def select(condlist: ArrayLike, choicelist: ArrayLike, default: ArrayLike = 0) -> ndarray:
    """Take each entry from the first array whose condition holds there.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        condlist: A list of bool arrays.
        choicelist: A list with an array for each condition. All broadcast together.
        default: The value where no condition holds.
    """
    return array_through_numpy(np.select, condlist, choicelist, default)


def piecewise(
    x: ArrayLike, condlist: ArrayLike, funclist: Sequence[object], *args: object, **kw: object
) -> ndarray:
    """Apply a function of its own to each part of an array. Entries in no part give 0.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: An array or a nested list.
        condlist: A list of bool arrays with the shape of `x`, one for each part.
        funclist: For each part, a number or a function of a NumPy vector. One more may follow, for
            the entries in no part.
        *args: More arguments for the functions.
        **kw: Keyword arguments for the functions.
    """
    return array_through_numpy(np.piecewise, x, condlist, funclist, *args, **kw)


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: ndarray | None = None
) -> ndarray:
    """The slices along an axis for which a condition holds. `a[condition]` has a gradient.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        condition: A vector of bools. Slices beyond its end are left out.
        a: An array or a nested list.
        axis: The axis to work along. None flattens the array first.
    """
    return array_through_numpy(np.compress, condition, a, axis, out=out)


def extract(condition: ArrayLike, arr: ArrayLike) -> ndarray:
    """The entries where a condition holds, as a vector. `arr[condition]` has a gradient.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        condition: Nonzero for the entries to keep. Both arrays are flattened.
        arr: An array or a nested list.
    """
    return array_through_numpy(np.extract, condition, arr)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> ndarray:
    """Pick entries from each vector along an axis, as with the result of `argsort`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    For axis 1 of a matrix, `result[i, j] = arr[i, indices[i, j]]`. `npx.pick` and indexing with
    arrays have gradients.

    Args:
        arr: An array.
        indices: Integers with as many axes as `arr`. The other axes broadcast.
        axis: The axis to work along. None flattens the array first.
    """
    return array_through_numpy(np.take_along_axis, arr, indices, axis)


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> ndarray:
    """A copy with one axis moved to lie before another. `moveaxis` has a gradient.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis to move.
        start: The axis before which it is put.
    """
    return array_through_numpy(np.rollaxis, a, axis, start)


def ix_(*args: ArrayLike) -> tuple[ndarray, ...]:
    """Index arrays that select a block: `a[ix_(rows, columns)]`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        *args: A vector of integers or bools for each axis.

    Returns:
        An array for each vector, which lies along its own axis and has size 1 along the others.
    """
    return through_numpy(np.ix_, *args)  # type: ignore[no-any-return]


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[ndarray, ndarray]:
    """The rows and the columns of the entries in a matrix's lower triangle.

    NumPy computes it, on the CPU.

    Args:
        arr: A matrix, of which only the shape matters.
        k: The diagonal that bounds the triangle: 0 is the main one, and positive ones lie above it.
    """
    return through_numpy(np.tril_indices_from, arr, k)  # type: ignore[no-any-return]


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[ndarray, ndarray]:
    """The rows and the columns of the entries in a matrix's upper triangle.

    NumPy computes it, on the CPU.

    Args:
        arr: A matrix, of which only the shape matters.
        k: The diagonal that bounds the triangle: 0 is the main one, and positive ones lie above it.
    """
    return through_numpy(np.triu_indices_from, arr, k)  # type: ignore[no-any-return]


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> ndarray:
    """True for each entry that is among some values.

    NumPy computes it, on the CPU.

    Args:
        element: An array, whose shape the result has.
        test_elements: The values to look for, of any shape.
        assume_unique: A promise that neither array repeats a value, which saves time.
        invert: Whether to give the opposite answer.
        kind: The algorithm: "sort", or for integers "table". None chooses.
    """
    return array_through_numpy(np.isin, element, test_elements, assume_unique, invert, kind=kind)


def in1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> ndarray:
    """A vector that is true for each entry of `ar1` that is in `ar2`. NumPy has dropped it.

    NumPy computes it, on the CPU.

    Args:
        ar1: An array, which is flattened.
        ar2: An array, which is flattened.
        assume_unique: A promise that neither array repeats a value, which saves time.
        invert: Whether to give the opposite answer.
    """
    return isin(ar1, ar2, assume_unique, invert).reshape(-1)


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct values that are in both arrays, sorted.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        ar1: An array, which is flattened.
        ar2: An array, which is flattened.
        assume_unique: A promise that neither array repeats a value, which saves time.
        return_indices: Whether to give a triple, with the values' first positions in each array.
    """
    return through_numpy(np.intersect1d, ar1, ar2, assume_unique, return_indices)


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> ndarray:
    """The distinct values that are in either array, sorted.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        ar1: An array, which is flattened.
        ar2: An array, which is flattened.
    """
    return array_through_numpy(np.union1d, ar1, ar2)


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> ndarray:
    """The distinct values of `ar1` that are not in `ar2`, sorted unless `assume_unique`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        ar1: An array, which is flattened.
        ar2: An array, which is flattened.
        assume_unique: A promise that neither array repeats a value, which saves time.
    """
    return array_through_numpy(np.setdiff1d, ar1, ar2, assume_unique)


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> ndarray:
    """The distinct values that are in exactly one of two arrays, sorted.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        ar1: An array, which is flattened.
        ar2: An array, which is flattened.
        assume_unique: A promise that neither array repeats a value, which saves time.
    """
    return array_through_numpy(np.setxor1d, ar1, ar2, assume_unique)
