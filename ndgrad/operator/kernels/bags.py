"""The loops of `embedding_bag`, over all its tables at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape
from ndgrad.operator.kernels.runs import TUNED_ENTRIES, grouped, owners, run_sums
from ndgrad.operator.tiers import tunable


class Bags(NamedTuple):
    """Valid ids, table by table. Each table has the same number of bags.

    Bag `b` has `ids[offsets[b]:offsets[b + 1]]`, and table `t` has `ids[bounds[t]:bounds[t + 1]]`.
    """

    ids: Buffer
    offsets: Buffer
    bounds: Sequence[int]  # on the host
    shapes: Sequence[Shape]  # of the tables

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def batch(self) -> int:
        return (len(self.offsets) - 1) // len(self.shapes)

    def by_table(self) -> Iterator[tuple[slice, Buffer, slice]]:
        """Each table's entries, where its bags start among them, and its columns of the result."""
        batch, left = self.batch, 0
        for number, (_, width) in enumerate(self.shapes):
            first, last = self.bounds[number : number + 2]
            starts = self.offsets[number * batch : (number + 1) * batch + 1] - first
            yield slice(first, last), starts, slice(left, left + width)
            left += width


@tunable(cpu="segments.bags", by="bags", least=TUNED_ENTRIES)
def bag_sums(
    xp: Xp, tables: Sequence[Buffer], bags: Bags, weights: Buffer | None, dtype: DType
) -> Buffer:
    """The sum of each bag's rows times their `weights`, as (batch, total width) of `dtype`."""
    parts = []
    for table, (entries, starts, _) in zip(tables, bags.by_table(), strict=True):
        ids, factors = bags.ids[entries], None if weights is None else weights[entries][:, None]
        if table.dtype != dtype:
            table, ids = (
                table[ids].astype(xp.promote_types(table.dtype, dtype)),
                xp.arange(len(ids)),
            )
        parts.append(run_sums(xp, table[:, None], ids, starts, factors)[:, 0])
    return xp.concatenate(parts, axis=1).astype(dtype, copy=False)


@tunable(cpu="segments.bags", by="bags", least=TUNED_ENTRIES)
def bag_gradients(
    xp: Xp, dy: Buffer, bags: Bags, weights: Buffer | None, dtype: DType
) -> list[tuple[Buffer, Buffer]]:
    """For each table, the rows of its gradient that are in use, of `dtype`, and their ids."""
    found = []
    for shape, (entries, starts, columns) in zip(bags.shapes, bags.by_table(), strict=True):
        ids = bags.ids[entries]
        groups = grouped(xp, ids, shape[0])
        factors = None if weights is None else weights[entries][groups.picks][:, None]
        picks = owners(xp, ids, starts)[groups.picks]
        sums = run_sums(xp, dy[:, None, columns], picks, groups.starts, factors)
        found.append((sums[:, 0].astype(dtype, copy=False), groups.distinct))
    return found
