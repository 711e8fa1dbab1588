"""Compiled kernels on the pool's threads."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ndgrad.core import threads
from ndgrad.operator.cpu.runtime.compiling import ordered_kernel
from ndgrad.operator.cpu.runtime.handoff import add, read
from ndgrad.operator.cpu.runtime.sharing import parallel_for

MUCH = 1 << 30


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(threads.pool, "size", 3)


@ordered_kernel
def mark(start, stop, seen, declined, raised):
    for i in range(start, stop):
        seen[i] += 1
    if start <= raised < stop:
        raise ZeroDivisionError("from a range")
    return not start <= declined < stop


@ordered_kernel
def meet(start, stop, arrived):
    """True in every range only if two threads are inside at once."""
    add(arrived, 0, 1)
    for _ in range(100_000_000):  # noqa: SIM110 (for Numba)
        if read(arrived, 0) > 1:
            return True
    return False


def is_shared():
    return any(parallel_for(meet, 2, MUCH, np.zeros(1, np.int64)) for _ in range(50))


def visits(count, dtype=np.int64):
    seen = np.zeros(count, dtype)
    assert parallel_for(mark, count, MUCH, seen, -1, -1)
    return seen.tolist()


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_ranges_cover_everything_once_for_each_signature(dtype):
    for count in [*range(1, 40), 100_003]:
        assert visits(count, dtype) == [1] * count


def test_work_is_shared_and_still_is_after_a_pause_or_a_numpy_job():
    assert is_shared()
    time.sleep(0.05)
    assert is_shared()
    idents = threads.parallel_map(lambda *_: time.sleep(0.01) or threading.get_ident(), 12, MUCH)
    assert len(set(idents)) > 1
    assert is_shared()


def test_any_range_may_decline_or_raise():
    seen = np.zeros(12, np.int64)
    for bad in range(12):
        assert not parallel_for(mark, 12, MUCH, seen, bad, -1)
        with pytest.raises(ZeroDivisionError, match="from a range"):
            parallel_for(mark, 12, MUCH, seen, -1, bad)
    assert visits(12) == [1] * 12


def test_concurrent_callers_each_get_their_own_work_done():
    counts = list(range(2, 3000))
    with ThreadPoolExecutor(4) as callers:
        assert all(
            seen == [1] * n for n, seen in zip(counts, callers.map(visits, counts), strict=True)
        )


def test_idle_workers_go_to_sleep():
    visits(100)
    deadline = time.monotonic() + 30
    while threads.pool.awake and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not threads.pool.awake


def test_a_forked_child_shares_work_too():
    assert is_shared()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not is_shared()))
    child.start()
    child.join(60)
    assert child.exitcode == 0
