"""What a segment's backward pass reaches, and which values to keep for it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ndgrad.compiler.calls import Deferred
from ndgrad.compiler.lowering import saved_slots
from ndgrad.operator.backward import FLAT
from ndgrad.operator.plan import Fusion

if TYPE_CHECKING:
    from ndgrad.compiler.segment import Segment


class Reach(NamedTuple):
    calls: list[Deferred]
    inputs: list[int]  # that gradients flow to
    behind_flat: list[int]  # the recorded inputs whose gradient is zero


def reach(segment: Segment, heads: Iterable[int]) -> Reach:
    """Where an ordinary backward pass from some values would go."""
    flowing, calls = set(heads), []
    behind: set[int] = set()
    for call in reversed(segment.calls):
        if not call.recorded:
            continue
        recorded = segment.recorded.intersection(call.used)
        if not flowing.isdisjoint(call.results):
            calls.append(call)
            (behind if call.operator.gradient is FLAT else flowing).update(recorded)
        elif not behind.isdisjoint(call.results):
            behind.update(recorded)
    inputs = (sorted(x for x in values if x < 0) for values in (flowing, behind - flowing))
    return Reach(calls[::-1], *inputs)


class Saved(NamedTuple):
    kept: list[int]
    recomputed: list[Deferred]  # which give the rest of those from the kept ones


def choose(segment: Segment, calls: Iterable[Deferred]) -> Saved:
    """Of each connected run of cheap calls, keep what it saves or what it reads: the fewer bytes.

    So no more is kept than ordinary calls would keep.
    """
    saved: set[int] = set()
    with_extras = []
    for call in calls:
        positions, results, extra = saved_slots(call.operator, len(call.arguments))
        saved.update(value for i in positions if (value := call.arguments[i]) is not None)
        saved.update(call.results if results else ())
        with_extras += [call] * extra
    needed = saved.union(*(call.used for call in with_extras))
    cheap = [call for call in segment.calls if call.operator.fusion is not Fusion.AT_OUTPUT]
    computed = {value for call in cheap for value in call.results}
    kept, others = needed - computed, segment.specs.keys() - computed

    def cost(values: Iterable[int]) -> float:
        specs = [(segment.specs[value], 1 + (value >= 0) / 8) for value in values]  # a write, too
        return sum(math.prod(spec.shape) * spec.dtype.itemsize * weight for spec, weight in specs)

    for run in _connected(cheap):
        own = needed.intersection(value for call in run for value in call.results)
        read = {value for call in segment.leading_to(own, others) for value in call.used} & others
        kept |= read if cost(read - kept) < cost(own - {*segment.outputs}) or read <= kept else own
    again = {*segment.leading_to(needed, kept), *with_extras}
    return Saved(sorted(kept), sorted(again, key=lambda call: call.length))


def _connected(calls: list[Deferred]) -> list[list[Deferred]]:
    run_of: dict[int, list[Deferred]] = {}
    for call in calls:
        runs = {id(run): run for value in call.used if (run := run_of.get(value))}
        largest, *smaller = sorted([[call], *runs.values()], key=len, reverse=True)
        moved = [each for run in smaller for each in run]
        largest += moved
        run_of.update((value, largest) for each in (call, *moved) for value in each.results)
    return list({id(run): run for run in run_of.values()}.values())
