"""Backward operators, and how a call is put on the tape."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Node, Source
from ndgrad.operator.routes import Kernel, Routed

# What `saves` may name, beside the position of an input.
OUTPUT = -1  # the result; a list if there are several
INPUTS = -2  # all inputs, as a list
CACHE = -3  # a `Kept` extra that only saves time; where it is None, recompute it
CHOICE = -4  # a `Kept` extra that does not vary smoothly with the inputs, such as a random mask


class Kept(NamedTuple):
    """What a kernel returns to leave an `extra` for its backward operator."""

    result: Any
    extra: Any


class Patch(NamedTuple):
    """A gradient that is `values` at the basic index `key`, and zero elsewhere.

    The tape adds it in place, so that reading each slice of an array has a linear backward pass.
    """

    key: tuple[slice, ...]
    values: Buffer

    @property
    def shape(self) -> None:
        """None, since it fits no array as it is."""


Gradient: TypeAlias = Storage | Patch | None
Gradients: TypeAlias = Gradient | Sequence[Gradient]  # what a backward kernel gives


class Backward(Routed):
    """A backward operator. Its kernel is `kernel(xp, wrt, dy, *saved, *params)`.

    Its routes match the storage types of `dy` and then of each saved value.
    """

    def __init__(
        self, name: str, kernel: Kernel, saves: Sequence[int] = (), once: bool = False
    ) -> None:
        super().__init__(name, kernel)
        self.saves, self.once = tuple(saves), once


# For operators whose results do not change with their inputs, almost everywhere.
FLAT = Backward("_backward_flat", lambda xp, wrt, dy, *params: [None] * len(wrt))
# That of one among several results. The tape gathers their gradients into a list.
PART = Backward("_backward_part", lambda xp, wrt, dy, position: dy)

next_order = itertools.count().__next__


def record_call(
    backward: Backward,
    inputs: Sequence[Any],
    storages: Sequence[Storage | None],
    params: Sequence[Any],
    result: Any,
    extra: Any = None,
) -> None:
    """Put a call on the tape, if a gradient can flow to any input. `result` may be a list."""
    parents: list[Source | None] = []
    wanted = False
    for array in inputs:
        source = None if array is None else array._source
        if source is None or source.parents is None:
            parents.append(None)
        else:
            parents.append(source)
            wanted = True
    if not wanted:
        return

    several = type(result) is list
    saved: Any = [] if backward.saves else ()
    stamps: Any = [] if backward.saves else ()
    for slot in backward.saves:
        if slot >= 0:
            saved.append(storages[slot])
            if (array := inputs[slot]) is not None:
                stamps.append((slot, array._version, array._version[0]))
        elif slot == OUTPUT and not several:
            saved.append(result._data)
            stamps.append((slot, result._version, result._version[0]))
        elif slot == OUTPUT:
            saved.append([array._data for array in result])
            stamps += [(slot, array._version, array._version[0]) for array in result]
        elif slot == INPUTS:
            saved.append(list(storages))
            stamps += [
                (i, x._version, x._version[0]) for i, x in enumerate(inputs) if x is not None
            ]
        else:
            saved.append(extra)

    for _, version, count in stamps:
        version[1] = count
    node = Node()
    node.order, node.backward, node.params = next_order(), backward, params
    node.parents, node.saved, node.stamps = parents, saved, stamps
    if several:
        node.ctx = result[0]._ctx
        node.outputs = [(array._data.shape, array._data.dtype, array.stype) for array in result]
        for position, array in enumerate(result):
            attach_part(node, position, array)
    else:
        data = result._data
        node.shape, node.dtype, node.stype = data.shape, data.dtype, result.stype
        node.ctx, node.outputs = result._ctx, None
        result._source = node


def attach_part(node: Node, position: int, array: Array) -> None:
    """Mark `array` as the result at `position` of the call `node`."""
    assert node.outputs is not None
    part = array._source = Node()
    part.order, part.backward, part.params = next_order(), PART, (position,)
    part.parents, part.saved, part.stamps = (node,), (), ()
    part.shape, part.dtype, part.stype = node.outputs[position]
    part.ctx, part.outputs = node.ctx, None
