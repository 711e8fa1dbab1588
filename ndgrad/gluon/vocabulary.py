"""Which row of a growing table each key has. It lives on the host, whatever the table's device."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.operator.kernels.hashing import distinct_keys, enter_keys, find_keys

COLUMNS = 3  # of a saved vocabulary: the key, its last use or -1 if it waits, and its sightings
_FEWEST_WAITING = 1 << 16
_WAITING_PER_ROW = 8  # of a capacity
_NOTHING = np.empty(0, np.int64)


class _Index:
    """Distinct keys at the positions from 0 to `count`, each with a number."""

    def __init__(self, keys: Buffer = _NOTHING, numbers: Buffer = _NOTHING) -> None:
        self.count = len(keys)
        self.keys, self.numbers = np.append(keys, 0), np.append(numbers, 0)  # the rest is spare
        self._rebuild()

    def _rebuild(self) -> None:
        self._buckets = np.full(1 << (3 * self.count + 16).bit_length(), -1, np.int64)
        self._used = self.count
        enter_keys(np, self._buckets, self.keys[: self.count], np.arange(self.count))

    def find(self, keys: Buffer) -> Buffer:
        return find_keys(np, self._buckets, self.keys, keys)

    def put(self, keys: Buffer, positions: Buffer) -> None:
        """Have new keys replace those at some positions, or follow the last."""
        self.count = max(self.count, int(positions.max(initial=-1)) + 1)
        if self.count > len(self.keys):
            self.keys, self.numbers = (
                np.pad(x, (0, self.count)) for x in (self.keys, self.numbers)
            )
        self.keys[positions] = keys
        self._used += len(keys)
        if 2 * self._used > len(self._buckets):
            self._rebuild()
        else:
            enter_keys(np, self._buckets, keys, positions)


class Admission(NamedTuple):
    rows: Buffer  # for each key, or -1 if it has none
    new: Buffer  # the rows that now have another key; those that had one come first
    evicted: int  # how many had one


class Vocabulary:
    """A key gets a row at its `min_count`-th sighting: a new one, or at `capacity`, the oldest."""

    _stored: _Index  # its numbers are the times of last use
    _waiting: _Index  # keys with no row; its numbers are their sightings
    _waiting_count: int
    _queue: Buffer  # rows to evict, above their last uses when they were queued

    def __init__(self, capacity: int | None, min_count: int) -> None:
        self.capacity, self.min_count = capacity, min_count
        self.restore(np.empty((0, COLUMNS), np.int64))

    def __len__(self) -> int:
        return self._stored.count

    @property
    def keys(self) -> Buffer:
        """The key of each row."""
        return self._stored.keys[: len(self)]

    def find(self, keys: Buffer) -> Buffer:
        """The row of each key, or -1."""
        return self._stored.find(keys)

    def admit(self, keys: Buffer) -> Admission:
        """Note a use of each key. If they need more rows than the capacity, nothing changes."""
        stored, rows = self._stored, self.find(keys)
        unknown = np.flatnonzero(rows < 0)
        new, which = distinct_keys(np, keys[unknown])
        sightings = np.bincount(which)
        if self.min_count > 1:
            places = self._waiting.find(new)
            sightings += np.where(places < 0, 0, self._waiting.numbers[places])
        is_due = sightings >= self.min_count
        due = new[is_due]
        if self.capacity is not None and len(keys) > self.capacity:
            needed = len(np.unique(rows[rows >= 0])) + len(due)
            if needed > self.capacity:
                raise ValueError(
                    f"these keys need {needed} rows, but the capacity is {self.capacity}"
                )
        if self.min_count > 1:
            self._keep_waiting(new, places, np.where(is_due, 0, sightings))

        free = len(due) if self.capacity is None else min(len(due), self.capacity - len(self))
        given = np.arange(len(self), len(self) + free)
        if free < len(due):
            self._note_use(rows)  # so that none of these is the oldest
            given = np.concatenate([self._oldest(len(due) - free), given])
        stored.put(due, given)
        granted = np.full(len(new), -1)
        granted[is_due] = given
        rows[unknown] = granted[which]
        self._note_use(rows)
        return Admission(rows, given, len(due) - free)

    def _note_use(self, rows: Buffer) -> None:
        used = rows[rows >= 0]
        self._stored.numbers[used] = np.arange(self._clock, self._clock + len(used))
        self._clock += len(used)

    def _oldest(self, count: int) -> Buffer:
        """The rows used least recently. Finding them reads all rows, so it queues up many."""
        uses = self._stored.numbers[: len(self)]
        window = count
        while True:
            rows, then = self._queue[:, :window]
            unused = np.flatnonzero(uses[rows] == then)[:count]
            if len(unused) == count:
                self._queue = self._queue[:, unused[-1] + 1 :]
                return rows[unused]  # type: ignore[no-any-return]
            if window < self._queue.shape[1]:
                window *= 2
                continue
            length = min(len(uses), count + len(uses) // 8)
            rows = np.argpartition(uses, length - 1)[:length]
            rows = rows[np.argsort(uses[rows])]
            self._queue = np.stack([rows, uses[rows]])

    def _keep_waiting(self, keys: Buffer, places: Buffer, sightings: Buffer) -> None:
        """Store how often keys with no row have been seen. 0 marks one that waits no longer."""
        waiting = self._waiting
        self._waiting_count += int(np.count_nonzero(sightings))
        self._waiting_count -= int(np.count_nonzero(waiting.numbers[places[places >= 0]]))
        joins = (places < 0) & (sightings > 0)
        places[joins] = waiting.count + np.arange(joins.sum())
        waiting.put(keys[joins], places[joins])
        waiting.numbers[places[places >= 0]] = sightings[places >= 0]
        most = None if self.capacity is None else _WAITING_PER_ROW * self.capacity + _FEWEST_WAITING
        if most is not None and self._waiting_count > most:
            self._waiting, self._waiting_count = _Index(), 0
        elif waiting.count > 2 * self._waiting_count + _FEWEST_WAITING:
            self._waiting = _Index(*self._still_waiting())

    def _still_waiting(self) -> tuple[Buffer, Buffer]:
        live = np.flatnonzero(self._waiting.numbers[: self._waiting.count])
        return self._waiting.keys[live], self._waiting.numbers[live]

    def saved(self) -> Buffer:
        """A line for each row, in order, and then one for each key that waits."""
        keys, sightings = self._still_waiting()
        table = np.zeros((len(self) + len(keys), COLUMNS), np.int64)
        table[: len(self), 0], table[: len(self), 1] = self.keys, self._stored.numbers[: len(self)]
        table[len(self) :] = np.stack([keys, np.full(len(keys), -1), sightings], axis=1)
        return table

    def check(self, table: Buffer) -> int:
        """Refuse what `saved` could not have given. Gives the number of rows."""
        if table.dtype != np.int64 or table.shape[1:] != (COLUMNS,):
            raise ValueError(f"needs an int64 matrix of {COLUMNS} columns")
        keys, uses, sightings = table.T
        count, ordered = int((uses >= 0).sum()), np.sort(keys)
        in_order = (uses[count:] == -1).all() and (sightings[count:] > 0).all()
        if not in_order or (ordered[1:] == ordered[:-1]).any() or (table[:, 1:] >= 1 << 62).any():
            raise ValueError("the keys are damaged: they repeat, or their counts are impossible")
        if self.capacity is not None and count > self.capacity:
            raise ValueError(f"there are {count} keys, but the capacity is {self.capacity}")
        return count

    def restore(self, table: Buffer) -> None:
        """Become what `saved` described, in a table that has passed `check`."""
        keys, uses, sightings = table.T
        count = int((uses >= 0).sum())
        self._stored = _Index(keys[:count], uses[:count])
        self._waiting, self._waiting_count = (
            _Index(keys[count:], sightings[count:]),
            len(keys) - count,
        )
        self._clock = int(uses.max(initial=-1)) + 1
        self._queue = np.empty((2, 0), np.int64)
