"""Running a compiled kernel on the pool's threads without Python in between.

The caller posts a job on a board. Workers watch the board for about a millisecond after their last
job, so within a training step a hand-over costs a microsecond and not a wake-up. They offer their
core to any other thread as they watch, so they starve neither BLAS nor another process.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

import numba
import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.threads import pool
from ndgrad.operator.cpu.runtime.compiling import Entry, helper, row_kernel
from ndgrad.operator.cpu.runtime.handoff import (
    add,
    call,
    exchange,
    packed,
    raise_again,
    read,
    relax,
    words_at,
)
from ndgrad.operator.routes import Kernel

_WORK_PER_THREAD = 1 << 15  # streamed elements that repay a hand-over
_RANGES_PER_THREAD = 4  # so that a thread that starts late or is descheduled delays little
_MOST_THREADS = 256
_POLLS_PER_TURN, _TURNS = 32, 512  # a turn takes about two microseconds, and ends with a yield

# The board's words. Those that different threads write lie on different cache lines.
_LINE = 8
_TAKEN, _YIELD, _WHICH_CORE = range(3)
_EPOCH, _ENTRY, _ARGUMENTS, _COUNT, _THREADS, _CORE = range(_LINE, _LINE + 6)  # odd while open
_INSIDE, _JOINED, _DECLINED, _EXCEPTION = range(2 * _LINE, 2 * _LINE + 4)
_CLAIMED = 3 * _LINE  # and on, a line for each thread's share of the ranges

_board = np.zeros(_CLAIMED + _MOST_THREADS * _LINE, np.int64)
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
_board[_YIELD] = ctypes.c_int64.from_buffer(_yield).value
if sys.platform == "linux":
    _board[_WHICH_CORE] = ctypes.c_int64.from_buffer(ctypes.CDLL(None).sched_getcpu).value


@helper
def _work(board: Buffer, seat: int) -> None:
    """Run ranges until none is left: first this thread's share, whose data its cache may hold."""
    count, threads = board[_COUNT], board[_THREADS]
    ranges = threads * _RANGES_PER_THREAD
    for share in range(seat, seat + threads):
        first = share % threads * _RANGES_PER_THREAD
        while True:
            i = add(board, _CLAIMED + share % threads * _LINE, 1)
            if i >= _RANGES_PER_THREAD:
                break
            start, stop = count * (first + i) // ranges, count * (first + i + 1) // ranges
            if start < stop:
                outcome = call(board[_ENTRY], board[_ARGUMENTS], start, stop)
                if outcome == 0:
                    board[_DECLINED] = 1
                elif outcome != 1:
                    board[_EXCEPTION] = outcome


@helper
def _wait_a_moment(board: Buffer, polls: int) -> None:
    relax()
    if polls % _POLLS_PER_TURN == 0:
        call(board[_YIELD])


@helper
def _core(board: Buffer) -> int:
    """The one that this thread is on, from 1; or 0 where that cannot be told."""
    return int(np.int32(call(board[_WHICH_CORE]))) + 1 if board[_WHICH_CORE] else 0


@helper
def _watch(board: Buffer, seat: int, summons: Buffer, heard: int, may_move: int) -> int:
    """Help with each job that is posted, until none comes or the pool has other work.

    If it `may_move`, it also stops on finding itself on the caller's core, and gives that.
    """
    served = polls = 0
    while polls < _POLLS_PER_TURN * _TURNS and read(summons, 0) == heard:
        polls += 1
        epoch = read(board, _EPOCH)
        if may_move and polls % _POLLS_PER_TURN == 1 and 0 < _core(board) == read(board, _CORE):
            return _core(board)
        if epoch % 2 == 0 or epoch == served:
            _wait_a_moment(board, polls)
            continue
        add(board, _INSIDE, 1)  # from here on, a job that is still open will wait for this thread
        if read(board, _EPOCH) == epoch and add(board, _JOINED, 1) < board[_THREADS]:
            _work(board, seat)
            polls = 0
        add(board, _INSIDE, -1)
        served = epoch
    return 0


@helper
def _lead(board: Buffer, entry: int, arguments: int, count: int, threads: int) -> int:
    """Post a job and work on it. Gives what its entry would for the whole."""
    if exchange(board, _TAKEN, 1):  # another caller has the workers
        return int(call(entry, arguments, 0, count))
    board[_ENTRY], board[_ARGUMENTS] = entry, arguments
    board[_COUNT], board[_THREADS], board[_CORE] = count, threads, _core(board)
    board[_JOINED], board[_DECLINED], board[_EXCEPTION] = 1, 0, 0
    for share in range(threads):
        board[_CLAIMED + share * _LINE] = 0
    add(board, _EPOCH, 1)
    _work(board, 0)
    add(board, _EPOCH, 1)
    polls = 0
    while read(board, _INSIDE):
        polls += 1
        _wait_a_moment(board, polls)
    outcome: int = board[_EXCEPTION] or 1 - board[_DECLINED]
    exchange(board, _TAKEN, 0)
    return outcome


@row_kernel
def _serve(board: int, seat: int, first: int, second: int, count: int, threads: int) -> int:
    """Lead, in seat 0, or watch. Kernels call it by address, so that it is compiled only once."""
    if seat == 0:
        return _lead(words_at(board), first, second, count, threads)
    return _watch(words_at(board), seat, words_at(first), second, count)


@functools.cache
def server() -> tuple[int, int]:
    """The addresses of `_serve` as a C function, and of the board."""
    serve = Entry(_serve.py_func, _serve.options | {"no_cfunc_wrapper": False}, __name__)  # type: ignore[attr-defined]
    serve.compile((numba.int64,) * 6)  # here, so that no worker holds Numba's lock
    (compiled,) = serve.overloads.values()

    # A worker may linger while Python clears the modules at exit, so its frame holds the board.
    def linger(seat: int, summons: Buffer, heard: int, board: Buffer = _board) -> None:
        place = board.ctypes.data, seat, summons.ctypes.data, heard
        may_move = True
        while core := serve(*place, int(may_move), 0):
            may_move = pool.leave_core(core - 1)

    pool.linger, name = linger, compiled.fndesc.llvm_cfunc_wrapper_name
    return compiled.library.get_pointer_to_function(name), _board.ctypes.data


@functools.cache
def _entry(kernel: Kernel) -> Entry:
    def run(serve: int, board: int, count: int, threads: int, arguments: Any) -> bool:
        entry, address = packed(kernel, arguments)
        if threads > 1:
            outcome = call(serve, board, 0, entry, address, count, threads)
        else:
            outcome = call(entry, address, 0, count)
        if outcome > 1:
            raise_again(outcome)
        return bool(outcome)

    run.__qualname__ = f"{kernel.__module__.partition('.cpu.')[2]}.{kernel.__qualname__}"
    # As a `row_kernel` it borrows its arrays, so that threads do not contend for their counts.
    return Entry(run, _serve.options, kernel.__module__)  # type: ignore[attr-defined]


def useful_threads(count: int, work: int) -> int:
    """How many threads could share `count` items that cost `work` streamed elements in all."""
    return min(count, work // _WORK_PER_THREAD, _MOST_THREADS)


def parallel_for(kernel: Kernel, count: int, work: int, *arguments: Any) -> bool:
    """Call the compiled `kernel(start, stop, *arguments)` on ranges that cover `range(count)`.

    A kernel returns nothing or a truth value; the result says whether all ranges gave True. `work`
    is the whole cost, in streamed elements. The ranges depend on the number of threads, so a
    reduction must make each of the `count` items a fixed block with a result of its own.
    """
    threads = min(pool.size, useful_threads(count, work))
    if threads <= 1:
        return _entry(kernel)(0, 0, count, 1, arguments)  # type: ignore[no-any-return]
    serve, board = server()
    pool.rouse(threads - 1)
    return _entry(kernel)(serve, board, count, threads, arguments)  # type: ignore[no-any-return]


def _clear_board() -> None:
    _board[_TAKEN] = _board[_EPOCH] = _board[_INSIDE] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_clear_board)
