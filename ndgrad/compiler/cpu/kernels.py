"""The kernel for each launch: a loop, a product with a loop in its tiles, a transpose or a fill."""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple, Protocol

from llvmlite import ir
from numba.core import cgutils

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.cpu.loops import CHUNK, WORD, Frame, Loop, Rows
from ndgrad.compiler.primitives import Primitive, Tiling
from ndgrad.compiler.schedule import Access, Launch, Schedule
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.operator.cpu.runtime.sharing import useful_threads
from ndgrad.operator.cpu.vector.simd import LANES, emit_pointer, emit_prefetch
from ndgrad.operator.cpu.vector.tiles import emit_sums, emit_transpose, emit_zeros

_CACHED = 1 << 17  # float32s of a right factor that may be read again for each row of tiles
_FETCHED, UNCACHED = 1 << 20, 8 << 20  # bytes of an operand
_TERMS_PER_ELEMENT = 32  # multiplied and added in the time that one element is streamed
_BLOCK_ROWS = 256  # of a left factor, that stay in the cache beside a panel
_SPAN = 128  # columns that are finished together, to spread the cost of starting a row
_LINE = 16  # float32s


class Code(Protocol):
    """A value that says all about a kernel, and prints it."""

    def emit(self, frame: Frame) -> None: ...


class Product(NamedTuple):
    """An item is a row of tiles. A block of bands takes each panel in turn, while it is cached.

    Its sizes are the number of rows, the depth's first size, the step between panels, and the
    number of bands in a block.
    """

    loop: Loop
    depth: Shape  # with 0 for its first size
    depth_strides: Shape
    height: int
    width: int
    panels: int  # in an item
    pitch: int
    fetches_panels: bool
    fetches_rows: bool

    def emit(self, frame: Frame) -> None:
        builder, rows, columns = frame.builder, Rows(frame, self.loop), self.loop.shape[-1]
        count, first_size, panel_step, bands = frame.take(4)
        factors = next(step.access for step in self.loop.body if step.action == "product")
        left, right = (
            builder.gep(frame.pointer(rows.addresses[x.operand], "float32"), [WORD(x.offset)])
            for x in factors
        )
        span = self.width * self.panels
        tile = cgutils.alloca_once(builder, ir.FloatType(), self.height * span)
        tile.align, rows.lead = 4 * LANES, self.height
        # Each band asks for its share of the next panel, a little at each term.
        pace = builder.udiv(builder.add(bands, WORD(self.width - 1)), bands)
        share = builder.mul(builder.udiv(panel_step, WORD(self.width)), pace)
        with frame.loop(frame.start, frame.stop) as item:
            band = builder.urem(item, bands)
            block, group = frame.unravel(builder.udiv(item, bands), (0, -(-columns // span)))
            top = builder.mul(builder.add(builder.mul(block, bands), band), WORD(self.height))
            starts, last = [], builder.sub(count, WORD(1))
            for i in range(self.height + 1):  # rows beyond the last repeat it
                row = frame.least(builder.add(top, WORD(i)), last)
                at = frame.distance(frame.unravel(row, self.loop.shape[:-1]), factors[0].strides)
                starts.append(builder.gep(left, [at]))
            first = builder.mul(group, WORD(span))
            stop = frame.least(builder.add(first, WORD(span)), WORD(columns))
            ahead = builder.add(panel_step, frame.least(builder.mul(band, share), panel_step))
            with (
                builder.if_then(builder.icmp_signed("<", top, count), likely=True),
                frame.loop(first, stop, self.width) as column,
            ):
                panel = builder.udiv(column, WORD(self.width))
                start = builder.gep(right, [builder.mul(panel, panel_step)])
                coming = [(builder.gep(start, [ahead]), pace)] * self.fetches_panels
                coming += [(starts[-1], WORD(self.height))] * self.fetches_rows
                sums = self._sums(frame, starts[:-1], start, coming, first_size)
                target = builder.gep(tile, [builder.sub(column, first)])
                for i, total in enumerate(sums):
                    down, across = divmod(i * LANES, self.width)
                    place = emit_pointer(builder, target, WORD(down * span + across))
                    builder.store(builder.load(total), place)
            with frame.loop(0, frame.least(builder.sub(count, top), WORD(self.height))) as i:
                rows.product = builder.gep(tile, [builder.sub(builder.mul(i, WORD(span)), first)])
                rows.emit(builder.add(top, i), first, stop)

    def _sums(
        self,
        frame: Frame,
        starts: list[ir.Value],
        panel: ir.Value,
        coming: list[tuple[ir.Value, ir.Value]],
        size: ir.Value,
    ) -> list[ir.Value]:
        """`coming` has the streams to ask for meanwhile, each with its entries for a term."""
        builder, vectors = frame.builder, self.width // LANES
        sums, sizes = emit_zeros(builder, self.height * vectors), [size, *map(WORD, self.depth[1:])]
        with contextlib.ExitStack() as loops:
            outer = [loops.enter_context(frame.loop(0, each)) for each in sizes[:-1]]
            skipped = frame.distance(outer, self.depth_strides)
            done = frame.distance(outer, ops.Layout.dense(self.depth).strides)

            def steps(k: ir.Value) -> tuple[ir.Value, ir.Value]:
                term = builder.add(done, k)
                for stream, pace in coming:
                    emit_prefetch(builder, stream, builder.mul(term, pace), level=2)
                along = builder.mul(k, WORD(self.depth_strides[-1]))
                return along, builder.mul(term, WORD(self.pitch))

            starts = [builder.gep(start, [skipped]) for start in starts]
            return emit_sums(builder, starts, panel, vectors, sizes[-1], steps, sums)


class Transpose(NamedTuple):
    """A copy that reads runs along `axis`, and writes them along the last. An item is a strip."""

    shape: Shape
    axis: int
    source: Access
    target: Access

    def emit(self, frame: Frame) -> None:
        builder, shape, axis = frame.builder, self.shape, self.axis
        source, target = (frame.pointer(address, "float32") for address in frame.take(2))
        strips = *shape[:axis], -(-shape[axis] // LANES), *shape[axis + 1 : -1]
        pitches = WORD(self.source.strides[-1]), WORD(self.target.strides[axis])
        with frame.loop(frame.start, frame.stop) as item:
            outer = frame.unravel(item, strips)
            outer[axis] = builder.mul(outer[axis], WORD(LANES))
            width = frame.least(builder.sub(WORD(shape[axis]), outer[axis]), WORD(LANES))
            with frame.loop(0, shape[-1], LANES) as last:
                at, to = (frame.distance([*outer, last], x.strides) for x in self[2:])
                height = frame.least(builder.sub(WORD(shape[-1]), last), WORD(LANES))
                height = height if shape[-1] % LANES else WORD(LANES)
                extents = height, width if shape[axis] % LANES else WORD(LANES)
                emit_transpose(builder, source, at, pitches[0], target, to, pitches[1], *extents)


class Clear(NamedTuple):
    """It fills the runs whose bounds its first operand lists. An item is a run."""

    dtype: str
    value: float

    def emit(self, frame: Frame) -> None:
        builder, (runs, target) = frame.builder, frame.take(2)
        runs, target = frame.pointer(runs, "int64"), frame.pointer(target, self.dtype)
        with frame.loop(frame.start, frame.stop) as item:
            at = builder.gep(runs, [builder.mul(item, WORD(2))])
            first, stop = (builder.load(builder.gep(at, [WORD(i)])) for i in range(2))
            frame.clear(target, first, stop, target.type.pointee(self.value))


class Job(NamedTuple):
    code: Code
    items: int
    work: int  # in streamed elements
    sizes: Shape = ()


def job_for(launch: Launch, plan: Schedule) -> Job:
    """The sizes of what it gathers from are words, so that batch sizes share the code."""
    bounds = [step.detail for step in launch.body if step.action == "gather"]
    body = tuple([x._replace(detail=None) if x.action == "gather" else x for x in launch.body])
    job = _job(launch._replace(body=body), plan)
    return job._replace(sizes=(*bounds, *job.sizes))


def _job(launch: Launch, plan: Schedule) -> Job:
    group, shape, body = launch.group, launch.shape, launch.body
    if group.is_alone:
        (node,) = group.members
        return Job(Clear(node.dtype.name, node.detail), node.views[0].size // 2, 0)
    if transpose := _transpose(launch):
        strips = math.prod(shape[:-1]) // shape[transpose.axis] * -(-shape[transpose.axis] // LANES)
        return Job(transpose, strips, 2 * group.size)
    rows, width = math.prod(shape[: -launch.row_axes]), shape[-1]
    work = group.size * (len(launch.operands) + len(body) // 8)
    loop = Loop((0, *shape[1:]), launch.row_axes, body, len(launch.operands), width % LANES > 0)
    fetched = [i for i, (node, _) in enumerate(launch.operands) if _bytes(node) >= _FETCHED]
    loop = loop._replace(fetched=tuple(fetched), flushes=plan.in_place)
    if group.product:
        return _product(loop, group.product.detail, work)
    if not loop.is_ragged and not plan.in_place:
        results = {view.node for view in plan.outputs} & {*group.members}
        large = {node for node in results if node.size == group.size and _bytes(node) >= UNCACHED}
        uncached = [i for i, (node, _) in enumerate(launch.operands) if node in large]
        loop = loop._replace(uncached=tuple(i for i in uncached if _is_wide(launch.operands[i][0])))
    if group.blocks:
        partials = [launch.operands[x.access.operand][0] for x in body if x.action == "accumulate"]
        sizes = (node.size // group.blocks for node in partials)
        return Job(loop, group.blocks, work, (rows, width, group.blocks, *sizes))
    if not group.row and (rows == 1 or width > 2 * CHUNK):
        loop = loop._replace(shape=(*loop.shape[:-1], 0))
        return Job(loop, rows * -(-width // CHUNK), work, (rows, width, 0))
    return Job(loop, rows, work, (rows, width, 0))


def _bytes(node: Primitive) -> int:
    return node.size * node.dtype.itemsize


def _is_wide(node: Primitive) -> bool:
    return node.dtype.itemsize >= 4


def _product(loop: Loop, tiling: Tiling, work: int) -> Job:
    rows, columns, (depth, strides, _), height, width, pitch, panel_step = tiling
    depth, strides, length = depth or (1,), strides or (0,), math.prod(depth)
    is_long, bands = length * columns > _CACHED, -(-rows // height)
    blocks = -(-rows // _BLOCK_ROWS) if is_long else bands
    work = work // 4 + max(rows, _LINE) * columns * length // _TERMS_PER_ELEMENT
    # What another thread has written or read is far away, whatever its size.
    is_shared = useful_threads(work, work) > 1
    loop = loop._replace(fetched=tuple(range(loop.operands)) * is_shared)
    fetches = is_long, is_shared and strides == (1,)
    panels = 1 if is_long else -(-min(columns, _SPAN) // width)
    code = Product(loop, (0, *depth[1:]), strides, height, width, panels, pitch, *fetches)
    bands = -(-bands // blocks)
    items = blocks * bands * -(-columns // (width * panels))
    return Job(code, items, work, (rows, depth[0], panel_step, bands))


def _transpose(launch: Launch) -> Transpose | None:
    steps = [step for step in launch.body if (step.action, step.detail) != ("map", "cast")]
    if [step.action for step in steps] != ["load", "store"]:
        return None
    source, target = (step.access for step in steps)
    plain = all(step.dtype == FLOAT32.name for step in launch.body) and target.strides[-1] == 1
    if not plain or source.strides[-1] in (0, 1) or 1 not in source.strides:
        return None
    return Transpose(launch.shape, source.strides.index(1), source, target)
