"""Weights whose rows lag behind their optimizer, under `lazy_update="exact"`.

While an array lags, it has a subclass of its own class, in which any use of its storage first
catches up every row and ends the lag. So all code sees current values, without knowing of this.
Only lookups know, through `with_current_rows`, and pay for no more than the rows that they read.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Iterable, Sequence

import numpy as np

from ndgrad.core.array import A, Array, Pending, Variable, wrap
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.critical import critical_section
from ndgrad.core.storage import Sparse, Storage, stored_values
from ndgrad.core.tape import mode
from ndgrad.operator.builtin import composite
from ndgrad.operator.kernels.rows import as_integers, valid_indices
from ndgrad.operator.kernels.runs import grouped
from ndgrad.operator.updates.history import History
from ndgrad.operator.updates.step import catch_up_rows

_STORAGE = vars(Array)["_data"]  # the slot, which a lagging array's class hides
_BACKLOGS: dict[int, Backlog] = {}  # by the id of each array that lags


class Backlog:
    """The steps that the rows of a weight and its states have skipped.

    `arrays` are the weight and the states. With a float32 master, that comes first, and the weight
    last, as a `narrow` copy.
    """

    def __init__(self, arrays: Sequence[Array], narrow: bool, history: History) -> None:
        self.history, self._narrow, self._backend = history, narrow, arrays[0]._ctx._backend
        self._buffers = [stored_values(array._data) for array in arrays]
        self._current_at = self._backend.run(lambda xp: xp.zeros(arrays[0].shape[0], np.int32))
        self._table: Buffer | None = None  # the history's, on the device
        self._arrays: list[weakref.ref[Array]] = []  # those, and then any views of them
        for array in arrays:
            self.include(array)

    def include(self, array: Array) -> None:
        self._arrays.append(weakref.ref(array, functools.partial(_BACKLOGS.pop, id(array))))
        _BACKLOGS[id(array)], array.__class__ = self, _lagging(type(array))  # type: ignore[arg-type]

    def is_of(self, arrays: Sequence[Array]) -> bool:
        return [id(each()) for each in self._arrays[: len(self._buffers)]] == list(map(id, arrays))

    def add_step(self, numbers: Sequence[float], rows: Buffer) -> None:
        """Note a step that only these rows have taken."""
        self.history.add(numbers)
        self._table = None
        self._backend.run(lambda xp: self._current_at.__setitem__(rows, self.history.steps))

    def catch_up(self, xp: Xp, rows: Buffer | None) -> None:
        """Bring rows up to date: those with these valid numbers, which may repeat, or all."""
        with critical_section():  # or an interrupt, or a second thread, could do it twice
            now = self.history.steps
            if rows is None:
                rows = xp.flatnonzero(self._current_at != now)
            else:
                late = rows[xp.flatnonzero(self._current_at[rows] != now)]
                rows = grouped(xp, late, len(self._current_at)).distinct if len(late) else late
            if not len(rows):
                return
            buffers = self._buffers[: len(self._buffers) - self._narrow]
            if self._table is None:
                table = np.ascontiguousarray(self.history.table(), buffers[0].dtype)
                self._table = self._backend.upload(table)
            steps = self._current_at[rows]
            catch_up_rows(xp, self.history.formula, buffers, rows, steps, self._table)
            self._current_at[rows] = now
            if self._narrow:
                self._buffers[-1][rows] = buffers[0][rows]

    def settle(self) -> None:
        """Catch up every row, and give the arrays their own classes again."""
        with critical_section():
            self._backend.run(self.catch_up, None)
            arrays, self._arrays = [each() for each in self._arrays], []
            for array in arrays:
                if array is not None:
                    array.__class__ = type(array).__mro__[1]
                    del _BACKLOGS[id(array)]


def backlog_of(array: object) -> Backlog | None:
    return _BACKLOGS.get(id(array))


def lag_alike(views: Iterable[Array], arrays: Iterable[Array]) -> None:
    """Have each view of a whole array that lags catch up when it is read, as the array does."""
    for view, array in zip(views, arrays, strict=True) if _BACKLOGS else ():
        if (backlog := backlog_of(array)) and view._version is array._version:
            with critical_section():
                if backlog_of(view) is None and backlog_of(array):
                    backlog.include(view)


def _settled(array: Array) -> Array:
    if (backlog := backlog_of(array)) is not None:
        backlog.settle()
    return array


@functools.cache
def _lagging(kind: type[Array]) -> type[Array]:
    members = {
        "__slots__": (),
        "__module__": kind.__module__,
        "_data": property(
            lambda self: _STORAGE.__get__(_settled(self)),
            lambda self, storage: _STORAGE.__set__(_settled(self), storage),
        ),
        "shape": property(lambda self: self._spec.shape),
        "dtype": property(lambda self: as_it_stands(self).dtype),
    }
    lagging: type[Array] = type(kind.__name__, (kind,), members)
    lagging._result_class = kind._result_class
    return lagging


def as_it_stands(array: Array[A]) -> A:
    """A view with the array's place on the tape, in which rows that lag are not caught up."""
    storage: Storage = _STORAGE.__get__(array) if backlog_of(array) else array._data
    view = wrap(storage, array._ctx, array._version, array)
    view._source = array._source
    return view


def may_lag(table: object) -> bool:
    if id(table) in _BACKLOGS:
        return True
    if mode.capture is None or not isinstance(table, Array) or isinstance(table, Pending):
        return False
    # A trace that is made now may be replayed after a step.
    source = table._source
    return type(source) is Variable and (table.stype, source.stype) == ("default", "row_sparse")


def with_current_rows(table: Array[A], ids: Array[A], wraps: bool = False) -> Array[A]:
    """`table`, or if it lags, a view in which the rows that `ids` names are current.

    An id that is out of range `wraps` round, or else is clipped.
    """
    if not may_lag(table) or not isinstance(ids, Array):
        return table
    return _catch_up.call_list(ids, table, params=(wraps, False))[0]


def with_current_bags(
    tables: Sequence[Array[A]], ids: Array[A], offsets: Array[A]
) -> Sequence[Array[A]]:
    """`with_current_rows` for tables whose ids come one after another, as `offsets` says."""
    if not any(map(may_lag, tables)) or not all(isinstance(x, Array) for x in (ids, offsets)):
        return tables
    return _catch_up.call_list(ids, offsets, *tables, params=(False, True))


@composite("catch_up", None, variadic=True)
def _catch_up(inputs: Sequence[Array], wraps: bool, has_offsets: bool) -> list[Array]:
    """The inputs are ids, any offsets, and tables. The lookup that follows refuses bad ones."""
    indices, tables = inputs[: 1 + has_offsets], list(inputs[1 + has_offsets :])
    if len({x._ctx for x in inputs}) > 1:
        return tables
    inputs[0]._ctx._backend.run(_catch_up_named, tables, wraps, *(x._data for x in indices))
    return [as_it_stands(table) for table in tables]


def _catch_up_named(
    xp: Xp, tables: Sequence[Array], wraps: bool, ids: Storage, offsets: Storage | None = None
) -> None:
    parts: list[Buffer | None] = [None] * len(tables)  # all rows
    if not isinstance(ids, Sparse) and offsets is None:
        parts = [ids.reshape(-1)]
    elif not isinstance(ids, Sparse) and isinstance(offsets, xp.ndarray) and offsets.size:
        places = xp.arange(len(tables) + 1) * ((offsets.size - 1) // len(tables))
        bounds = backend_of(xp).download(as_integers(xp, offsets.reshape(-1)[places])).tolist()
        parts = [ids.reshape(-1)[first:last] for first, last in itertools.pairwise(bounds)]
    for table, rows in zip(tables, parts, strict=True):
        if (backlog := backlog_of(table)) is not None:
            rule = "wrap" if wraps else "clip"
            valid = None if rows is None else valid_indices(xp, rows, table.shape[0], rule)
            backlog.catch_up(xp, valid)
