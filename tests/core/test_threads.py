import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgrad as mx
from ndgrad.core import threads
from tests.support.devices import on_threads

MUCH = 1 << 30


@pytest.fixture(autouse=True)
def three_threads():
    with on_threads(3):
        yield


def visits(count):
    seen = np.zeros(count, int)

    def mark(start, stop):
        time.sleep(0.002)
        seen[start:stop] += 1
        return threading.get_ident()

    return seen, set(threads.parallel_map(mark, count, MUCH))


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_ranges_cover_everything_once(count):
    assert visits(count)[0].tolist() == [1] * count


def test_large_work_is_shared_and_small_work_is_not():
    assert any(len(visits(100)[1]) > 1 for _ in range(50))
    assert threads.parallel_map(lambda start, stop: (start, stop), 100, 10) == [(0, 100)]


def test_concurrent_callers_each_get_their_own_work_done():
    with ThreadPoolExecutor(4) as callers:
        assert all((seen == 1).all() for seen, _ in callers.map(visits, range(20, 40)))


def test_an_error_in_any_range_reaches_the_caller():
    for bad in range(12):
        with pytest.raises(ZeroDivisionError):
            threads.parallel_map(
                lambda start, stop, bad=bad: time.sleep(0.001) or 1 / (not start <= bad < stop),
                12,
                MUCH,
            )


def shared_in_child():
    os._exit(0 if any(len(visits(100)[1]) > 1 for _ in range(50)) else 1)


def test_the_pool_restarts_in_a_forked_child():
    visits(100)
    child = multiprocessing.get_context("fork").Process(target=shared_in_child)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_after_an_interrupt_no_worker_is_still_writing():
    running, caller = set(), threading.get_ident()

    def slow(start, stop):
        if threading.get_ident() == caller:
            time.sleep(0.02)
            raise KeyboardInterrupt
        running.add(start)
        time.sleep(0.1)
        running.remove(start)

    with pytest.raises(KeyboardInterrupt):
        threads.parallel_map(slow, 12, MUCH)
    assert not running
    assert (visits(50)[0] == 1).all()


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="signals")
def test_real_interrupts_inside_threaded_kernels_leave_the_library_working():
    x = mx.nd.ones((512, 4096))
    wanted = mx.nd.L2Normalization(x).asnumpy()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.random.default_rng(0).uniform(1e-4, 5e-3, 40):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(100_000):
                    mx.nd.L2Normalization(x)
            np.testing.assert_array_equal(mx.nd.L2Normalization(x).asnumpy(), wanted)
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize(("asked", "count"), [("2", 2), ("2,1", 2), ("64", 4), ("", 4), ("0", 4)])
def test_the_default_follows_affinity_and_omp_num_threads(monkeypatch, asked, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 3, 5, 9}, raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: np.inf)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.default_num_threads() == count


def test_an_impossible_count_is_refused():
    with pytest.raises(mx.MXNetError, match="at least 1"):
        mx.set_num_threads(0)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/job/task", {"job/cpu.max": "150000 100000", "job/task/cpu.max": "max 100000"}, 1.5),
        (
            "3:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_containers_quota_is_read(tmp_path, membership, files, quota):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cpu_quota(tmp_path / "cgroup", tmp_path) == quota


def test_the_default_stays_within_the_quota(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: set(range(64)))
    monkeypatch.setattr(threads, "cpu_quota", lambda: 2.5)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.default_num_threads() == 3
