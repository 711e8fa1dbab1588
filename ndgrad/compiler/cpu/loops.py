"""Printing a fused loop as LLVM instructions.

A kernel is `kernel(words, start, stop)`, as the pool's threads call it. The words are the addresses
of its operands, the size of each array that it gathers from, and then its own sizes. Within a row,
what is the same for all entries is computed once, and each reduction that others wait for ends a
pass.
"""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from ndgrad.compiler.cpu.arithmetic import TYPES, emit_map, filled, like
from ndgrad.compiler.schedule import Access, Instruction
from ndgrad.core.dtypes import Shape
from ndgrad.operator.cpu.vector import simd
from ndgrad.operator.cpu.vector.simd import LANES

WORD, BYTE = ir.IntType(64), ir.IntType(8)
CHUNK = 1 << 11  # entries of a long row that are one item of work

_INT32 = ir.IntType(32)
_EVERY_LANE = ir.VectorType(ir.IntType(1), LANES)([1] * LANES)
_AHEAD = 1 << 11  # bytes by which a request runs before a stream
_LONGEST_KEPT = 1 << 10  # entries in a row
_WRITES = ("store", "accumulate")


class Frame:
    """A kernel that is being printed."""

    def __init__(self, function: ir.Function) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._words, self.start, self.stop = function.args
        self._taken = 0

    def take(self, count: int) -> list[ir.Value]:
        """The next words."""
        builder, first = self.builder, self._taken
        self._taken += count
        return [builder.load(builder.gep(self._words, [WORD(first + i)])) for i in range(count)]

    @contextlib.contextmanager
    def loop(self, first: Any, stop: Any, step: int = 1) -> Iterator[ir.Value]:
        bounds = (WORD(x) if isinstance(x, int) else x for x in (first, stop, step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield index

    def least(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def unravel(self, index: ir.Value, sizes: Shape) -> list[ir.Value]:
        """A position on each axis. The size of the first is not read."""
        positions = []
        for size in sizes[:0:-1]:
            positions.append(self.builder.urem(index, WORD(size)))
            index = self.builder.udiv(index, WORD(size))
        return [index, *positions[::-1]][: len(sizes)]

    def distance(self, positions: Sequence[ir.Value], strides: Shape) -> ir.Value:
        total = WORD(0)
        for position, stride in zip(positions, strides, strict=False):
            if stride:
                total = self.builder.add(total, self.builder.mul(position, WORD(stride)))
        return total

    def pointer(self, address: ir.Value, dtype: str) -> ir.Value:
        element = BYTE if dtype == "bool" else TYPES[dtype]
        return self.builder.inttoptr(address, element.as_pointer())

    def clear(self, array: ir.Value, first: Any, stop: ir.Value, value: ir.Value) -> None:
        with self.loop(first, stop, LANES) as at:
            left = self.least(self.builder.sub(stop, at), WORD(LANES))
            mask = simd.emit_between(self.builder, WORD(0), left)
            store = at, simd.emit_splat(self.builder, value), mask
            is_whole = self.builder.icmp_signed("==", left, WORD(LANES))
            simd.emit_stores(self.builder, array, [store], is_whole)


class Loop(NamedTuple):
    """All that a loop's code depends on.

    Its sizes are: the number of rows; their width; the number of partial results, and then the size
    of one for each "accumulate". An item of work is a partial result, a chunk, or else a row.
    """

    shape: Shape  # with 0 for its first size, and for its last if rows are cut into chunks
    row_axes: int
    body: tuple[Instruction, ...]
    operands: int
    is_ragged: bool  # whether a row ends within a vector
    fetched: tuple[int, ...] = ()  # the operands that stream from memory
    uncached: tuple[int, ...] = ()  # those that are written around the cache
    flushes: bool = False  # subnormal results to zero

    def emit(self, frame: Frame) -> None:
        builder, rows = frame.builder, Rows(frame, self)
        count, width, blocks = frame.take(3)
        partials = [step for step in self.body if step.action == "accumulate"]
        sizes, whole = frame.take(len(partials)), list(rows.addresses)
        flushed = self.flushes and simd.emit_flush_subnormals(builder, ir.IntType(1)(1))
        with frame.loop(frame.start, frame.stop) as item:
            if partials:
                for step, size in zip(partials, sizes, strict=True):
                    array = frame.pointer(whole[step.access.operand], step.dtype)
                    array = builder.gep(array, [builder.mul(item, size)])
                    rows.addresses[step.access.operand] = builder.ptrtoint(array, WORD)
                    frame.clear(array, 0, size, array.type.pointee(_neutral(step)))
                ends = item, builder.add(item, WORD(1))
                with frame.loop(
                    *(builder.udiv(builder.mul(x, count), blocks) for x in ends)
                ) as row:
                    rows.emit(row, WORD(0), WORD(self.shape[-1]))
            elif self.shape[-1]:
                rows.emit(item, WORD(0), WORD(self.shape[-1]))
            else:
                chunks = builder.udiv(builder.add(width, WORD(CHUNK - 1)), WORD(CHUNK))
                first = builder.mul(builder.urem(item, chunks), WORD(CHUNK))
                stop = frame.least(builder.add(first, WORD(CHUNK)), width)
                rows.emit(builder.udiv(item, chunks), first, stop)
        if self.uncached:
            builder.fence("seq_cst")
        if flushed:
            simd.emit_flush_subnormals(builder, flushed)


def _neutral(step: Instruction) -> float:
    if step.detail == "add":
        return 0
    if step.dtype.startswith("float"):
        return -math.inf if step.detail == "maximum" else math.inf
    bits, signed = TYPES[step.dtype].width, step.dtype.startswith("int")
    least = -(2 ** (bits - 1)) * signed
    return least if step.detail == "maximum" else least + 2**bits - 1  # type: ignore[no-any-return]


class Rows:
    """Prints the work on one row of a loop."""

    def __init__(self, frame: Frame, loop: Loop) -> None:
        self.frame, self.builder, self.loop, self.body = frame, frame.builder, loop, loop.body
        self.addresses = frame.take(loop.operands)
        gathered = [step.access.operand for step in self.body if step.action == "gather"]
        self.bounds = dict(zip(gathered, frame.take(len(gathered)), strict=True))
        self.varies: list[bool] = []  # along the row
        self.passes: list[int] = []  # how many must come first
        for action, _, arguments, _, access in self.body:
            own = action == "product" or (access and any(access.strides[-loop.row_axes :]))
            inherited = any(self.varies[i] for i in arguments)
            self.varies.append(action != "reduce" and bool(own or inherited))
            before = max((self.passes[i] for i in arguments), default=0)
            self.passes.append(before + (action == "reduce"))
        self.scalars: dict[int, ir.Value] = {}
        self.ends: list[list[int]] = [[] for _ in range(max(self.passes) + 1)]  # of each pass
        for i, step in enumerate(self.body):
            if step.action == "reduce" or (step.action in _WRITES and self.varies[i]):
                self.ends[self.passes[i] - (step.action == "reduce")].append(i)
        self.kept: dict[int, ir.Value] = {}  # rows on the stack, which a later pass reads
        self.computed: list[set[int]] = []  # in each pass
        for ends in self.ends:
            self.computed.append(self._needed(ends))
        self.product: ir.Value = None  # where the row of a product's tile would start
        self.lead = 0  # the rows by which requests run ahead, if not along the row

    def _needed(self, ends: list[int]) -> set[int]:
        """The steps of a pass. What an earlier one has worked out is kept, if the row is short."""
        width, earlier, needed = self.loop.shape[-1], set().union(*self.computed), set(ends)
        may_keep = self.loop.row_axes == 1 and 0 < width <= _LONGEST_KEPT
        for i in range(max(ends, default=-1), -1, -1):
            action, dtype, arguments, _, _ = self.body[i]
            if i not in needed:
                continue
            is_worked_out = action == "map" and any(
                self.varies[k] and self.body[k].action == "map" for k in arguments
            )
            if may_keep and i in earlier and is_worked_out and dtype != "bool":
                if i not in self.kept:
                    self.kept[i] = cgutils.alloca_once(self.builder, TYPES[dtype], width + LANES)
                    self.kept[i].align = 4 * LANES
                needed.remove(i)
            else:
                needed.update(k for k in arguments if self.varies[k])
        return needed

    def emit(self, row: ir.Value, first: ir.Value, stop: ir.Value) -> None:
        """Entries `first` up to `stop` of the innermost axis."""
        outer = self.frame.unravel(row, self.loop.shape[: -self.loop.row_axes])
        for done, ends in enumerate(self.ends):
            for i, step in enumerate(self.body):
                if self.passes[i] == done and not self.varies[i] and step.action != "reduce":
                    self.scalars[i] = self._step(i, self.scalars, outer, None)
            if ends:
                self._pass(ends, self.computed[done], outer, first, stop)

    def _pass(
        self, ends: list[int], steps: set[int], outer: list[ir.Value], first: Any, stop: Any
    ) -> None:
        frame, builder, loop = self.frame, self.builder, self.loop
        given = sorted({k for i in steps for k in self.body[i].arguments} - steps)
        splats = {i: simd.emit_splat(builder, self.scalars[i]) for i in given if not self.varies[i]}
        totals = {
            i: cgutils.alloca_once_value(
                builder, filled(ir.VectorType(TYPES[step.dtype], LANES), _neutral(step))
            )
            for i in ends
            if (step := self.body[i]).action == "reduce"
        }

        def vector(positions: list[ir.Value], mask: ir.Value) -> None:
            kept = {i: simd.emit_pointer(builder, x, positions[-1]) for i, x in self.kept.items()}
            values = {i: splats.get(i) or builder.load(kept[i], align=1) for i in given}
            for i in sorted(steps):
                if i not in totals:
                    values[i] = self._step(i, values, positions, mask)
                    if i in kept:
                        builder.store(values[i], kept[i], align=1)
                    continue
                old = builder.load(totals[i])
                new = self._combine(i, old, values[self.body[i].arguments[0]])
                builder.store(builder.select(mask, new, old), totals[i])

        middle = loop.shape[-loop.row_axes : -1]
        with frame.loop(0, math.prod(middle)) if middle else contextlib.nullcontext() as index:
            positions = outer + (frame.unravel(index, middle) if middle else [])
            whole = builder.and_(stop, WORD(-LANES))
            if not 0 < loop.shape[-1] < LANES:
                with frame.loop(first, whole, LANES) as at:
                    vector([*positions, at], _EVERY_LANE)
            if loop.is_ragged:
                with builder.if_then(builder.icmp_signed("<", whole, stop)):
                    mask = simd.emit_between(builder, WORD(0), builder.sub(stop, whole))
                    vector([*positions, whole], mask)
        for i, total in totals.items():
            lanes = builder.load(total)
            for power in reversed(range(LANES.bit_length() - 1)):
                partners = (lane ^ 1 << power for lane in range(LANES))
                lanes = self._combine(i, lanes, simd.emit_shuffle(builder, lanes, lanes, partners))
            self.scalars[i] = builder.extract_element(lanes, _INT32(0))

    def _combine(self, i: int, a: ir.Value, b: ir.Value) -> ir.Value:
        step = self.body[i]
        return emit_map(self.builder, step.detail, [a, b], step.dtype, step.dtype)

    def _step(self, i: int, values: dict[int, Any], positions: list[Any], mask: Any) -> ir.Value:
        """A step for the lanes of a mask, or without one, for one entry."""
        builder, (action, dtype, arguments, detail, access) = self.builder, self.body[i]
        given = [values[k] for k in arguments]
        if action == "constant":
            return TYPES[dtype](
                float(detail) if "float" in dtype else int(ast.literal_eval(detail))
            )
        if action == "map":
            return emit_map(builder, detail, given, self.body[arguments[-1]].dtype, dtype)
        if action == "product":
            return builder.load(simd.emit_pointer(builder, self.product, positions[-1]), align=4)
        array = self.frame.pointer(self.addresses[access.operand], dtype)
        array = builder.gep(array, [WORD(access.offset)])
        array = builder.gep(array, [self.frame.distance(positions, access.strides)])
        if action == "gather":
            zero, last = filled(given[0].type, 0), builder.sub(self.bounds[access.operand], WORD(1))
            last = simd.emit_splat(builder, last) if mask else last
            at = emit_map(builder, "maximum", [given[0], zero], "int64", "int64")
            at = emit_map(builder, "minimum", [at, last], "int64", "int64")
            found = (
                self._gather(array, at, mask) if mask else builder.load(builder.gep(array, [at]))
            )
            return _from_memory(builder, found, dtype)
        if action == "store":
            return self._store(array, given[0], access, mask)
        found = _from_memory(builder, self._load(array, access, mask), dtype)
        if action == "load":
            return found
        return self._store(array, self._combine(i, found, given[0]), access, mask)

    def _load(self, array: ir.Value, access: Access, mask: Any) -> ir.Value:
        builder, stride = self.builder, access.strides[-1]
        if not mask:
            return builder.load(array)
        if stride == 0:
            return simd.emit_splat(builder, builder.load(array))
        if stride != 1:
            return self._gather(array, _spaced(stride), mask)
        if mask is not _EVERY_LANE:
            return simd.emit_load(builder, array, WORD(0), mask)
        self._fetch(array, access)
        return builder.load(simd.emit_pointer(builder, array, WORD(0)), align=1)

    def _store(self, array: ir.Value, value: ir.Value, access: Access, mask: Any) -> None:
        builder, stride = self.builder, access.strides[-1]
        if array.type.pointee == BYTE:
            value = builder.zext(value, like(value, BYTE))
        if not mask:
            builder.store(value, array)
        elif stride != 1:
            rest = self._addresses(array, _spaced(stride)), _INT32(1), mask
            simd.emit_call(builder, f"masked.scatter*.v{LANES}p0", ir.VoidType(), value, *rest)
        elif mask is not _EVERY_LANE:
            simd.emit_store(builder, array, WORD(0), value, mask)
        elif access.operand in self.loop.uncached:
            written = builder.store(value, simd.emit_pointer(builder, array, WORD(0)), 4 * LANES)
            written.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))
        else:
            self._fetch(array, access)
            builder.store(value, simd.emit_pointer(builder, array, WORD(0)), align=1)

    def _fetch(self, array: ir.Value, access: Access) -> None:
        ahead = max(self.loop.shape[-1] if max(self.passes) else 0, _AHEAD // _bytes(array))
        ahead = self.lead * access.strides[-2] if self.lead else ahead
        if ahead and access.operand in self.loop.fetched:
            simd.emit_prefetch(self.builder, array, WORD(ahead))

    def _addresses(self, array: ir.Value, positions: ir.Value) -> ir.Value:
        builder = self.builder
        offsets = builder.mul(positions, filled(positions.type, _bytes(array)))
        start = simd.emit_splat(builder, builder.ptrtoint(array, WORD))
        return builder.inttoptr(builder.add(start, offsets), ir.VectorType(array.type, LANES))

    def _gather(self, array: ir.Value, positions: ir.Value, mask: ir.Value) -> ir.Value:
        kind, name = ir.VectorType(array.type.pointee, LANES), f"masked.gather*.v{LANES}p0"
        given = self._addresses(array, positions), _INT32(1), mask, kind(None)
        return simd.emit_call(self.builder, name, kind, *given)


def _spaced(stride: int) -> ir.Value:
    return ir.VectorType(WORD, LANES)([lane * stride for lane in range(LANES)])


def _bytes(array: ir.Value) -> int:
    return int(array.type.pointee.intrinsic_name[1:]) // 8


def _from_memory(builder: ir.IRBuilder, value: ir.Value, dtype: str) -> ir.Value:
    return builder.icmp_unsigned("!=", value, value.type(None)) if dtype == "bool" else value
