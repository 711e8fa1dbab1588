"""Which of a trainer's parameters each saved one is.

A trainer numbers its parameters by sorted name. Automatic names count all the blocks that a process
has made, so a model that is built again has other names, and they may sort in another order.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import warn

_NUMBER = re.compile(r"\d{1,18}")
_COUNTED = re.compile(r"([^_]*?)(\d{1,18})(_.*)")  # a name that starts with an automatic prefix


class Slot(NamedTuple):
    """A parameter's index in its trainer, its key or name, and its shape, with 0 if unknown."""

    number: int
    name: str
    shape: Shape


Pairs: TypeAlias = list[tuple[Slot, Slot]]  # each saved parameter, with the one that it is now


class Roster(NamedTuple):
    """A trainer's parameters in the order given, and whether it numbered them by sorted name."""

    slots: Sequence[Slot]
    by_name: bool


def stored(roster: Roster | None) -> list[list[object]] | None:
    """The roster as plain data for a file."""
    return roster and [[number, name, list(shape)] for number, name, shape in roster.slots]


def _parsed(listed: object) -> list[Slot]:
    slots = []
    for entry in listed if isinstance(listed, list) else [None]:
        match entry:
            case [int(number), str(name), list(shape)] if all(type(n) is int for n in shape):
                slots.append(Slot(number, name, tuple(shape)))
            case _:
                raise ValueError("its list of parameters is damaged")
    if sorted(slot.number for slot in slots) != list(range(len(slots))):
        raise ValueError("its list of parameters is damaged")
    return slots


def match(listed: object, shapes: Mapping[int, Shape], roster: Roster) -> dict[int, int]:
    """For each saved index, the index now.

    `listed` is what `stored` gave. Files of version 1 have None, and only the `shapes` that their
    arrays show.
    """
    if listed is None:
        return _match_unnamed(shapes, roster)
    saved = _parsed(listed)
    pairs = _pairs(saved, roster)
    for old, new in pairs:
        if not _agree(old.shape, new.shape):
            raise ValueError(
                f"{old.name} was saved with shape {old.shape}, but {new.name} has {new.shape}"
            )
    return {old.number: new.number for old, new in pairs}


def _agree(a: Shape, b: Shape) -> bool:
    same = len(a) == len(b) and all(m == n or 0 in (m, n) for m, n in zip(a, b, strict=True))
    return same or not a or not b


def _keyed(slots: Sequence[Slot]) -> dict[tuple[str, int], Slot]:
    """By the name without its numbers, and the place among such names in the order of numbers."""
    keyed, seen = {}, Counter[str]()
    for slot in sorted(slots, key=lambda slot: [*map(int, _NUMBER.findall(slot.name))]):
        stem = _NUMBER.sub("#", slot.name)
        keyed[stem, seen[stem]] = slot
        seen[stem] += 1
    return keyed


def _may_be_renumbered(old: Slot, new: Slot) -> bool:
    """Whether two automatic names differ only in their numbers."""
    alike = _NUMBER.sub("#", old.name) == _NUMBER.sub("#", new.name)
    return alike and bool(_COUNTED.fullmatch(old.name))


def _is_sorted(slots: Sequence[Slot]) -> bool:
    return all(a.name <= b.name for a, b in itertools.pairwise(slots))


def _first_that_fits(first: Pairs, second: Pairs) -> Pairs:
    """By the shapes. If those allow both, and they differ, the choice gets a warning."""
    fitting = [way for way in (first, second) if all(_agree(a.shape, b.shape) for a, b in way)]
    if len(fitting) == 2 and (differing := sorted(set(first) - set(second))):
        old, new = differing[0]
        warn(
            f"the saved parameters' names and their order disagree. {old.name} was matched with "
            f"{new.name}, which may be wrong; give the Trainer a dict with keys of your own"
        )
    return (*fitting, first)[0]


def _pairs(saved: Sequence[Slot], roster: Roster) -> Pairs:
    current = roster.slots
    old, new = _keyed(saved), _keyed(current)
    if old.keys() == new.keys():
        by_name = [(slot, new[key]) for key, slot in old.items()]
        by_place = list(zip(saved, current, strict=True))
        if not all(_may_be_renumbered(*pair) for pair in set(by_place) - set(by_name)):
            return by_name
        # An order that came from sorting the names says nothing more than they do.
        if _is_sorted(saved) and _is_sorted(current):
            return by_name
        return _first_that_fits(*((by_name, by_place) if roster.by_name else (by_place, by_name)))
    if len(saved) == len(current):  # under other names altogether
        by_number = list(zip(sorted(saved), sorted(current), strict=True))
        return _first_that_fits(list(zip(saved, current, strict=True)), by_number)
    named = {slot.name: slot for slot in current}
    pairs = [(slot, named[slot.name]) for slot in saved if slot.name in named]
    if len(pairs) < min(len(saved), len(current)):
        pairs = [(slot, new[key]) for key, slot in old.items() if key in new]
        warn(
            f"{len(saved)} parameters were saved, but the trainer has {len(current)} under other "
            f"names. {len(pairs)} were matched by kind and order, which may be wrong"
        )
    return pairs


def _match_unnamed(shapes: Mapping[int, Shape], roster: Roster) -> dict[int, int]:
    """Keep the indices, unless only the order of a process's first model fits the shapes."""
    orders = [sorted(roster.slots)]
    if roster.by_name:
        counted = {slot: found for slot in roster.slots if (found := _COUNTED.fullmatch(slot.name))}
        first: dict[str, int] = {}
        for found in counted.values():
            first[found[1]] = min(int(found[2]), first.get(found[1], int(found[2])))
        fresh = {s: f"{f[1]}{int(f[2]) - first[f[1]]}{f[3]}" for s, f in counted.items()}
        orders.append(sorted(roster.slots, key=lambda slot: fresh.get(slot, slot.name)))
        twins: dict[tuple[str, str, Shape], Slot] = {}
        for slot, found in counted.items():
            if (twin := twins.setdefault((found[1], found[3], slot.shape), slot)) is not slot:
                warn(
                    "this file is of version 1, which holds no names, so layers such as those of "
                    f"{twin.name} and {slot.name} are swapped if they had other numbers when it "
                    "was saved. Check the model, and save it again"
                )
                break

    def fits(order: list[Slot]) -> bool:
        return all(_agree(shapes.get(i, ()), slot.shape) for i, slot in enumerate(order))

    return {
        i: slot.number for i, slot in enumerate(next((o for o in orders if fits(o)), orders[0]))
    }
