"""Choosing which primitives share a loop.

A group's loop runs over `size` entries, in rows of `row` if it reduces. Its members have an entry
for each of those, or one for each row. What they read from memory may lie anywhere, so long as one
nest of loops can step through it all.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.primitives import Primitive, View

_MOST_MEMBERS = 128  # LLVM's time grows faster than a loop's length
_MOST_REDUCTIONS = 8  # each may be another pass over the row
_IN_REGISTERS = (ops.MAP, ops.GATHER, ops.REDUCE, ops.PRODUCT)
_ALONE = (ops.CLEAR, ops.TOTAL)


def extent(node: Primitive) -> int:
    """How many entries the loop of a node visits."""
    return node.views[0].size if node.op in (ops.REDUCE, ops.ACCUMULATE) else node.size


def streamed(node: Primitive) -> Sequence[View]:
    """The views that it reads in step with its loop."""
    if node.op is ops.PRODUCT or node.op in _ALONE:
        return ()
    return node.views[:1] if node.op is ops.GATHER else node.views


class Group:
    """The primitives of one kernel."""

    def __init__(self, node: Primitive, position: int) -> None:
        self.members, self.position = [node], position  # groups run in the order of `position`
        self.readers: list[Primitive] = []
        self.size, self.is_alone = extent(node), node.op in _ALONE
        self.row = node.detail[1] if node.op is ops.REDUCE else 0
        self.blocks = node.detail[1] if node.op is ops.ACCUMULATE else 0
        self.product = node if node.op is ops.PRODUCT else None
        self.cuts = {1, self.size, self.row or 1}.union(*(v.layout.cuts() for v in streamed(node)))
        if node.op is ops.PLACE:
            self.cuts |= node.detail.cuts()
        elif node.op is ops.ACCUMULATE:
            self.cuts |= node.detail[2].cuts()
        elif node.op is ops.PRODUCT:
            columns = node.detail.columns
            self.cuts |= {columns * cut for cut in node.views[0].layout.cuts() | {1}}

    def absorb(self, other: Group) -> bool:
        """Take in the members of another group, if one loop can serve both."""
        if self.is_alone or other.is_alone:
            return False
        cuts, row = other.cuts, self.row or other.row
        if other.size != self.size:
            per_row = len(other.members) == 1 and other.members[0].op is ops.MAP
            if not (per_row and other.size * self.row == self.size):
                return False
            cuts = {cut * row for cut in cuts}
        members, cuts = self.members + other.members, self.cuts | cuts
        blocks, product = self.blocks or other.blocks, self.product or other.product
        if (
            len(members) > _MOST_MEMBERS
            or other.row not in (0, row)
            or other.blocks not in (0, blocks)
            or other.product not in (None, product)
            or (product and (row or blocks or min(cuts - {1}, default=1) < product.detail.columns))
            or not _nest(cuts)
            or (row and sum(node.op is ops.REDUCE for node in members) > _MOST_REDUCTIONS)
            or not (_lines_up(self, other, row) and _lines_up(other, self, row))
        ):
            return False
        self.members, self.cuts, self.row = members, cuts, row
        self.blocks, self.product, self.readers = blocks, product, self.readers + other.readers
        return True


def _nest(cuts: set[int]) -> bool:
    return not any(outer % inner for inner, outer in itertools.pairwise(sorted(cuts)))


def _lines_up(readers: Group, writers: Group, row: int) -> bool:
    """Whether all that one group reads of another is computed at the same step of a shared loop."""
    written = set(writers.members)
    for node in readers.members:
        for position, view in enumerate(node.views):
            source = view.node
            if source.op is ops.ASSEMBLE and not written.isdisjoint(sources(view)):
                return False
            if source not in written:
                continue
            if source.op not in _IN_REGISTERS or position >= len(streamed(node)):
                return False
            per_row = View(source, ops.Layout((source.size, row), (1, 0))).merged()
            spread = view == per_row and view.size == max(readers.size, writers.size)
            if not (view.is_whole() or spread):
                return False
    return True


def sources(view: View) -> Iterator[Primitive]:
    """The nodes that write what a view reads."""
    if view.node.op is ops.ASSEMBLE:
        yield from (part.node for part in view.node.views)
    else:
        yield view.node


def fuse(nodes: Sequence[Primitive]) -> list[Group]:
    """Groups for these nodes, in an order in which they can run.

    A node joins the last of the groups that it reads, and earlier ones follow if they can wait. A
    group whose results are already in use takes no more arithmetic: that is better left to its own
    reader, than stored.
    """
    group_of: dict[Primitive, Group] = {}
    for position, node in enumerate(nodes):
        if node.op is ops.ASSEMBLE:
            continue
        group = Group(node, position)
        found = {group_of[x] for view in node.views for x in sources(view) if x in group_of}
        feeding = sorted(found, key=lambda each: -each.position)
        if feeding:
            last = feeding[0]
            is_open = all(group_of[reader] is last for reader in last.readers)
            if (is_open or node.op is ops.PLACE) and last.absorb(group):
                group = feeding.pop(0)
        group_of[node] = group
        for earlier in feeding:
            can_wait = all(group_of[x].position >= group.position for x in earlier.readers)
            if can_wait and earlier.size == group.size and group.absorb(earlier):
                group_of.update(dict.fromkeys(earlier.members, group))
            else:
                earlier.readers.append(node)
    groups = sorted(set(group_of.values()), key=lambda group: group.position)
    for group in groups:
        group.members.sort(key=lambda node: node.order)
    return groups
