"""Running a schedule from end to end without Python.

A schedule becomes a table, with a line for each launch, which one small native loop reads. All that
lies between the inputs and the outputs has a fixed place in an arena, which each thread keeps.
"""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ndgrad.compiler.cpu import kernels, machine_code
from ndgrad.compiler.cpu.loops import WORD, Frame
from ndgrad.compiler.memory import arrange
from ndgrad.compiler.observing import is_observed, observed
from ndgrad.compiler.schedule import Schedule, tables
from ndgrad.core import allocator
from ndgrad.core.allocator import LARGE, LINE_BYTES
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context
from ndgrad.core.threads import pool
from ndgrad.operator.cpu.runtime.sharing import server, useful_threads

_MOST_WORDS = 1 << 10  # of a kernel
_ALWAYS_KEPT, _MOST_KEPT = 64 << 10, 512 << 20  # bytes of arena
_NUMBER = -1  # in place of a buffer's position


class _Runner(NamedTuple):
    """`run(table, buffers, threads)`, where `buffers` is a Python tuple of NumPy arrays.

    A line has a kernel's address, its items, the threads that it can use, the addresses of the
    pool's server and board, and a count of words. Each word is a buffer's position and an offset. A
    zero ends the table.
    """

    items_at: int = tuple.__basicsize__
    data_at: int = object.__basicsize__

    def emit(self, frame: Frame) -> None:
        builder = frame.builder
        table, buffers, most = builder.function.args

        def at(address: ir.Value, offset: ir.Value) -> ir.Value:
            return builder.load(frame.pointer(builder.add(address, offset), "int64"))

        def call(address: ir.Value, *given: ir.Value) -> None:
            kind = ir.FunctionType(WORD, [WORD] * len(given))
            builder.call(builder.inttoptr(address, kind.as_pointer()), given)

        words = cgutils.alloca_once(builder, WORD, _MOST_WORDS)
        cursor = cgutils.alloca_once_value(builder, builder.ptrtoint(table, WORD))
        test, step, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        line = builder.load(cursor)
        kernel = at(line, WORD(0))
        builder.cbranch(builder.icmp_signed("!=", kernel, WORD(0)), step, end)
        builder.position_at_end(step)
        items, threads, serve, board, count = (at(line, WORD(8 * i)) for i in range(1, 6))
        pairs = builder.add(line, WORD(48))
        with frame.loop(0, count) as i:
            pair = builder.add(pairs, builder.mul(i, WORD(16)))
            position, word = at(pair, WORD(0)), builder.gep(words, [i])
            builder.store(offset := at(pair, WORD(8)), word)
            with builder.if_then(builder.icmp_signed("!=", position, WORD(_NUMBER))):
                array = at(
                    builder.add(buffers, WORD(self.items_at)), builder.mul(position, WORD(8))
                )
                builder.store(builder.add(at(array, WORD(self.data_at)), offset), word)
        threads, given = frame.least(threads, most), builder.ptrtoint(words, WORD)
        with builder.if_else(builder.icmp_signed(">", threads, WORD(1))) as (shared, alone):
            with shared:
                call(serve, board, WORD(0), kernel, given, items, threads)
            with alone:
                call(kernel, given, WORD(0), items)
        builder.store(builder.add(pairs, builder.mul(count, WORD(16))), cursor)
        builder.branch(test)
        builder.position_at_end(end)


class _Arena(threading.local):
    memory: Buffer = np.empty(0, np.uint8)

    def grown(self, size: int, keep: bool) -> Buffer:
        if size > (_MOST_KEPT if keep else _ALWAYS_KEPT):
            return allocator.empty((size,), np.uint8)
        self.memory = _Arena.memory  # so that the old and the new are never both held
        self.memory = allocator.empty((max(size, LARGE),), np.uint8)
        return self.memory


_arena = _Arena()
_Run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64)


class Native:
    """A schedule that is ready to run on the host."""

    def __init__(self, plan: Schedule, ctx: Context) -> None:
        self.plan, self.ctx = plan, ctx
        jobs = [kernels.job_for(launch, plan) for launch in plan.launches]
        self.linker, (runner, *entries) = machine_code.link([_Runner(), *(x.code for x in jobs)])
        self.run = _Run(runner)
        offsets, self.arena_bytes = arrange(plan)
        fixed = tables(plan)
        held = [*plan.inputs, *(view.node for view in plan.outputs), *fixed]
        places = {node: (position, 0) for position, node in enumerate(held)}
        places |= {node: (len(held), offset) for node, offset in offsets.items()}
        self.tables, self.threads, self.lines = [*fixed.values()], 1, []
        for launch, job, entry in zip(plan.launches, jobs, entries, strict=True):
            threads = useful_threads(job.items, job.work)
            self.threads = max(self.threads, threads)
            line = [entry, job.items, threads, *(server() if threads > 1 else (0, 0))]
            line.append(len(launch.operands) + len(job.sizes))
            for node, offset in launch.operands:
                line += places[node][0], places[node][1] + offset * node.dtype.itemsize
            self.lines.append(line + [word for size in job.sizes for word in (_NUMBER, size)])
        self.table = np.array([*(word for line in self.lines for word in line), 0], np.int64)
        self.address = self.table.ctypes.data
        self.makers = [
            functools.partial((np if x.size < LARGE else allocator).empty, x.shape, x.node.dtype)
            for x in plan.outputs
        ]
        sizes = [view.size * view.node.dtype.itemsize for view in plan.outputs]
        self.aligned = [i for i, size in enumerate(sizes) if size >= kernels.UNCACHED]

    def __call__(
        self, inputs: Sequence[Buffer], out: Sequence[Buffer | None] | None = None
    ) -> list[Buffer]:
        if out is None:
            results = [make() for make in self.makers]
        elif self.aligned and (stray := self._stray(out)):
            results = self(inputs, [None if i in stray else x for i, x in enumerate(out)])
            for i, buffer in stray.items():
                buffer[...], results[i] = results[i], buffer
            return results
        else:
            results = [make() if x is None else x for x, make in zip(out, self.makers)]  # noqa: B905
        memory = _arena.memory
        if len(memory) < self.arena_bytes:
            del memory
            memory = _arena.grown(self.arena_bytes, self.plan.keeps_arena)
        buffers = *inputs, *results, *self.tables, memory
        if self.threads == 1 or pool.size == 1:
            self._run(buffers, 1)
            return results
        threads = min(self.threads, pool.size)
        try:
            pool.schedules.append(self)
            pool.rouse(threads - 1)
            self._run(buffers, threads)
        finally:
            pool.schedules.remove(self)
        return results

    def _run(self, buffers: tuple[Buffer, ...], threads: int) -> None:
        if not is_observed():
            self.run(self.address, buffers, threads)
            return
        for launch, line in zip(self.plan.launches, self.lines, strict=True):
            table = np.array([*line, 0], np.int64)
            observed(launch, self.ctx, self.run, table.ctypes.data, buffers, threads)

    def _stray(self, out: Sequence[Buffer | None]) -> dict[int, Buffer]:
        """The buffers that cannot be written around the cache, as they do not start on a line."""
        given = {i: x for i in self.aligned if (x := out[i]) is not None and not self.plan.in_place}
        return {i: x for i, x in given.items() if x.ctypes.data % LINE_BYTES}
