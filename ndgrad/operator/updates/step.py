"""One step on one weight, whatever its storage: dense, standard with sparse rows, or lazy."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, DType
from ndgrad.core.storage import RowSparse, Storage, to_dense
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tunable

Buffers: TypeAlias = Sequence[Buffer]
Numbers: TypeAlias = Sequence[Any]  # Python floats; on a card, also arrays of one entry
Laziness: TypeAlias = bool | Literal["exact"]

_CHUNK_ENTRIES = 1 << 22  # bounds the temporaries of catching up a whole table


@tunable(cpu="updates.step", cuda="updates", by="weight", least=1 << 14)
def update_all(
    xp: Xp, formula: Kernel, weight: Buffer, states: Buffers, grad: Buffer | None, numbers: Numbers
) -> None:
    """Run `formula` in place on every entry. A `grad` of None is zero."""
    grad = xp.zeros(1, weight.dtype) if grad is None else grad
    new = _evaluate(xp, formula, (grad, weight, *states), numbers)
    for position, state in enumerate(states, 1):
        state[...] = new[position]
    weight[...] = new[0]  # last, because a new state may be the old weight


@tunable(cpu="updates.step", cuda="updates", by="grad", least=1 << 12)
def update_rows(
    xp: Xp,
    formula: Kernel,
    weight: Buffer,
    states: Buffers,
    grad: Buffer,
    slots: Buffer,
    numbers: Numbers,
) -> None:
    """Run `formula` in place on the rows `slots`, which are valid and unique; `grad` has those."""
    arrays = (weight, *states)
    new = _evaluate(xp, formula, (grad, *[array[slots] for array in arrays]), numbers)
    for array, rows in zip(arrays, new, strict=True):
        array[slots] = rows


@tunable(cpu="updates.step", by="rows", least=1 << 6)
def catch_up_rows(
    xp: Xp, formula: Kernel, buffers: Buffers, rows: Buffer, steps: Buffer, table: Buffer
) -> None:
    """Run `formula(xp, *buffers, *table[steps[i]])` in place on each valid, unique `rows[i]`."""
    count = max(1, _CHUNK_ENTRIES // math.prod(buffers[0].shape[1:]))
    for first in range(0, len(rows), count):
        some, numbers = rows[first : first + count], table[steps[first : first + count]]
        shape = (len(some),) + (1,) * (buffers[0].ndim - 1)
        columns = [numbers[:, i].reshape(shape) for i in range(table.shape[1])]
        new = formula(xp, *[buffer[some] for buffer in buffers], *columns)
        for buffer, values in zip(buffers, new, strict=True):
            buffer[some] = values


def _evaluate(xp: Xp, formula: Kernel, arrays: Buffers, numbers: Numbers) -> Any:
    if arrays[0].dtype is FLOAT16:
        arrays = [array.astype(FLOAT32, copy=False) for array in arrays]
    return formula(xp, *arrays, *numbers)


class Step:
    """Dense buffers to update, the gradient's values, and the settings that every rule has.

    Row `i` of `grad` belongs to row `slots[i]` of the buffers, or to row `i` if `slots` is None.
    Other rows are left alone if the step is `lazy`, and otherwise have a gradient of zero.
    """

    __slots__ = ("clip", "grad", "lazy", "lr", "rescale", "slots", "states", "wd", "weight")

    def __init__(
        self, buffers: Buffers, grad: Buffer, slots: Buffer | None, lazy: bool, settings: Numbers
    ) -> None:
        self.weight, self.states, self.grad, self.slots = buffers[0], buffers[1:], grad, slots
        self.lazy = lazy and slots is not None
        self.rescale, self.clip, self.lr, self.wd = settings

    @property
    def size(self) -> int:
        """The number of entries that the gradient stores."""
        return self.grad.size

    @property
    def dtype(self) -> DType:
        """What the arithmetic is done in."""
        return arithmetic_dtype(self.weight.dtype)

    def apply(self, xp: Xp, formula: Kernel, *constants: float) -> None:
        """Take the step by one of `formulas`."""
        numbers = (self.rescale, self.clip, self.lr, self.wd, *constants)
        if self.slots is None:
            update_all(xp, formula, self.weight, self.states, self.grad, numbers)
        elif self.lazy:
            update_rows(xp, formula, self.weight, self.states, self.grad, self.slots, numbers)
        else:
            with self._rows_apart() as rows:
                update_all(xp, formula, rows[0], rows[1:], self.grad, numbers)
                update_all(xp, formula, self.weight, self.states, None, numbers)

    @contextlib.contextmanager
    def as_dense(self, xp: Xp) -> Iterator[tuple[Buffer, Buffers]]:
        """The gradient, and the weight and states to write, over all the rows that take part."""
        if self.lazy:
            with self._rows_apart() as rows:
                yield self.grad, rows
        elif self.slots is None:
            yield self.grad, (self.weight, *self.states)
        else:
            grad = RowSparse(self.grad, self.slots, self.weight.shape)
            yield to_dense(xp, grad), (self.weight, *self.states)

    @contextlib.contextmanager
    def _rows_apart(self) -> Iterator[Buffers]:
        """Copies of the gradient's rows of the weight and states, put back afterwards."""
        arrays = (self.weight, *self.states)
        copies = [array.take(self.slots, axis=0) for array in arrays]  # type: ignore[arg-type]
        yield copies
        for array, rows in zip(arrays, copies, strict=True):
            array[self.slots] = rows


def align(xp: Xp, arrays: Sequence[Storage], rows: Buffer | None) -> Buffer | None:
    """Make dense and row-sparse `arrays` store the same rows, with `rows` among them (None: all).

    Returns where `rows` then sit. Once they are stored, the cost follows `rows` alone.
    """
    count = arrays[0].shape[0]
    partial = [x for x in arrays if type(x) is RowSparse and len(x.indices) < count]
    if not partial:
        return rows
    if rows is None or len(partial) < len(arrays):
        _store(xp, partial, xp.arange(count, dtype=np.int64))
        return rows
    stored = partial[0].indices
    if len(stored) and all(x.indices is stored for x in partial):
        slots = xp.minimum(xp.searchsorted(stored, rows), len(stored) - 1)
        if (stored[slots] == rows).all().item():
            return slots
    stored = xp.unique(xp.concatenate([rows, *(x.indices for x in partial)]))
    _store(xp, partial, stored)
    return xp.searchsorted(stored, rows)


def _store(xp: Xp, arrays: Sequence[RowSparse], rows: Buffer) -> None:
    """Have each array store `rows`, which include its own."""
    for array in arrays:
        data = array.data
        if len(data) < len(rows):
            data = xp.zeros((len(rows), *array.shape[1:]), array.dtype)
            data[xp.searchsorted(rows, array.indices)] = array.data
        array.become(RowSparse(data, rows, array.shape))
