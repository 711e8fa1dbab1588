"""Backward operators, and how a call is put on the tape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Node, Source, Version
from ndgrad.operator.routes import Kernel, Routed
from ndgrad.operator.sparse_sources import SparseSpec, fixed_pattern

# What `saves` may name, beside the position of an input.
OUTPUT = -1
"""In `saves`: the result, or a list if there are several."""
INPUTS = -2
"""In `saves`: all inputs, as a list."""
CACHE = -3
"""In `saves`: the `extra` of a `Kept`, if it only saves time. Where it is None, recompute it."""
CHOICE = -4
"""In `saves`: the `extra` of a `Kept`, if it counts as a constant, as a random mask does."""


class Kept(NamedTuple):
    """What a kernel returns to pass something beside its result on to its backward kernel.

    The backward kernel gets `extra` where its `saves` lists `CACHE` or `CHOICE`.

    Args:
        result: What the kernel would otherwise return.
        extra: Any value, such as an intermediate result or a random mask.
    """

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

    Its routes match the storage types of `dy` and then of each saved value. The attributes say
    when a sparse result has a fixed pattern (see `sparse_sources`).
    """

    is_loss = False  # it makes a gradient of its own, even if none reaches it
    fixes_pattern = False  # it always has
    is_builtin = False  # it has if the inputs have, unless:
    drops_zeros: Callable[[Sequence[Storage | None]], bool] | None = None  # true for these inputs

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

    node = Node()
    node.order, node.backward, node.params = next_order(), backward, params
    node.parents = parents
    if type(result) is list:
        node.spec, node.outputs = result[0]._spec, [array._spec for array in result]
        for position, array in enumerate(result):
            attach_part(node, position, array)
    else:
        node.spec, node.outputs, result._source = result._spec, None, node
        if node.spec.stype != "default" and _is_fixed(backward, parents, storages, result._data):
            node.spec = SparseSpec(node.spec, result._data)
    if not backward.saves:
        node.saved = node.stamps = ()
        return
    saved: list[object] = []
    stamps: list[tuple[int, Version, int]] = []
    node.saved, node.stamps = saved, stamps
    for slot in backward.saves:
        if slot >= 0:
            saved.append(storages[slot])
            array = inputs[slot]
        elif slot == OUTPUT and node.outputs is None:
            saved.append(result._data)
            array = result
        elif slot == OUTPUT:
            saved.append([x._data for x in result])
            stamps += [_stamp(slot, x) for x in result]
            continue
        elif slot == INPUTS:
            saved.append(list(storages))
            stamps += [_stamp(i, x) for i, x in enumerate(inputs) if x is not None]
            continue
        else:
            saved.append(extra)
            continue
        if array is not None:  # `_stamp`, without the cost of a call
            version = array._version
            version[1] = count = version[0]
            stamps.append((slot, version, count))


def _is_fixed(
    backward: Backward,
    parents: Sequence[Source | None],
    storages: Sequence[Storage | None],
    result: Sparse,
) -> bool:
    if backward.fixes_pattern:
        return True
    free = [i for i, parent in enumerate(parents) if parent and fixed_pattern(parent) is None]
    if any(map(result._shares_pattern, storages)):  # so dense inputs only change its values
        return not any(isinstance(storages[i], Sparse) for i in free)
    drops_zeros = backward.drops_zeros is not None and backward.drops_zeros(storages)
    return backward.is_builtin and not free and not drops_zeros


def _stamp(slot: int, array: Array) -> tuple[int, Version, int]:
    version = array._version
    version[1] = version[0]
    return slot, version, version[0]


def attach_part(node: Node, position: int, array: Array) -> None:
    """Mark `array` as the result at `position` of the call `node`."""
    assert node.outputs is not None
    part = array._source = Node()
    part.order, part.backward, part.params = next_order(), PART, (position,)
    part.parents, part.saved, part.stamps = (node,), (), ()
    part.spec, part.outputs = node.outputs[position], None
