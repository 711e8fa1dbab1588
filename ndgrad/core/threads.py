"""The one pool of threads, and how NumPy's work is shared out on it."""

from __future__ import annotations

import contextlib
import math
import operator
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from ndgrad.core.backend import quiet_context
from ndgrad.core.errors import InvalidValueError

# Waking a thread costs about as much as streaming this many elements.
_WORK_PER_THREAD = 1 << 17
# More ranges than threads, so that a thread that starts late or is descheduled delays little.
_RANGES_PER_THREAD = 4
_RECENT = 1e-3  # seconds


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quota(proc: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores' worth of time that control groups allow this process, as in a container."""
    quotas = [math.inf]
    with contextlib.suppress(OSError, ValueError):
        for line in proc.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = Path(group.lstrip("/"))
            for folder in (root / controllers / each for each in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                    words = " ".join((folder / name).read_text() for name in names).split()
                    quota, period = map(int, words)
                    quotas.append(quota / period if quota > 0 else math.inf)
    return min(quotas)


def default_num_threads() -> int:
    """The cores that this process may use, within its quota, or `OMP_NUM_THREADS` if fewer."""
    cores = math.ceil(min(len(usable_cores()), cpu_quota()))
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) > 0 else cores


class _Job:
    """Ranges of one kernel call, claimed one at a time by the caller and the workers."""

    def __init__(self, kernel: Callable[..., Any], args: tuple[Any, ...], bounds: list[int]):
        self.kernel, self.args, self.bounds = kernel, args, bounds
        self.results: list[Any] = [None] * (len(bounds) - 1)
        self.unclaimed = deque(range(len(self.results)))  # its pops are atomic without the GIL too
        self.error: BaseException | None = None
        self.working: list[threading.Lock] = []

    def work(self) -> None:
        while True:
            try:
                i = self.unclaimed.popleft()
            except IndexError:
                return
            self.results[i] = self.kernel(self.bounds[i], self.bounds[i + 1], *self.args)

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self.working.append(busy)
            try:
                quiet_context().run(self.work)
            except BaseException as error:
                self.error = error

    def finish(self) -> None:
        """Return once no worker can touch the buffers, even if Ctrl-C comes meanwhile."""
        try:
            self.unclaimed.clear()
            for busy in self.working:
                with busy:
                    pass
        except BaseException:
            self.finish()
            raise


class _Pool:
    def __init__(self) -> None:
        self.size = default_num_threads()
        self.summons = np.zeros(1, np.int64)  # counts the jobs offered
        # `linger(seat, summons, heard)` serves compiled kernels until they stop or a job comes.
        self.linger: Callable[..., None] | None = None
        self.forget_workers()

    def forget_workers(self) -> None:
        self.jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self.workers = 0
        self.awake: set[int] = set()
        self.roused = -math.inf  # when
        self.schedules: list[object] = []  # that are running, and cannot wake a worker themselves
        self.growing = threading.Lock()

    def grow(self, helpers: int) -> None:
        with self.growing:
            while self.workers < helpers:
                seat = self.workers + 1
                threading.Thread(target=self.serve, args=[seat], name="ndgrad", daemon=True).start()
                self.workers = seat

    def offer(self, job: _Job, helpers: int) -> None:
        self.grow(helpers)
        for _ in range(helpers):
            self.jobs.put(job)
        self.summons[0] += 1

    def rouse(self, helpers: int) -> None:
        """Have so many workers linger."""
        self.roused = time.perf_counter()
        if len(self.awake) < helpers and self.jobs.empty():
            self.grow(helpers)
            for _ in range(helpers - len(self.awake)):
                self.jobs.put(None)

    def leave_core(self, core: int) -> bool:
        """Move this worker off a core, if each thread can have its own.

        A scheduler may wake a worker on its caller's core, and leave them taking turns for seconds.
        """
        cores = usable_cores()
        if len(cores) < self.size:
            return False
        try:
            os.sched_setaffinity(0, cores - {core})
            os.sched_setaffinity(0, cores)
        except OSError:
            return False
        return True

    def serve(self, seat: int) -> None:
        while True:
            job = self.jobs.get()
            self.awake.add(seat)
            if job is not None:
                job.help()
            while self._linger(seat):
                self.awake.add(seat)

    def _linger(self, seat: int) -> bool:
        """Gives whether to do so again. A caller may have counted on a worker that was leaving."""
        heard = int(self.summons[0])
        lingers = self.linger is not None and self.jobs.empty()
        if self.linger is not None and lingers:
            self.linger(seat, self.summons, heard)
        self.awake.discard(seat)
        return lingers and (bool(self.schedules) or time.perf_counter() - self.roused < _RECENT)


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_workers)


def set_num_threads(count: int) -> None:
    """Set how many threads ndgrad's own CPU kernels use, in the whole process.

    Their results do not depend on it. It does not change the threads of NumPy's BLAS.

    Args:
        count: At least 1. The calling thread is one of them.
    """
    if operator.index(count) < 1:
        raise InvalidValueError(f"set_num_threads: count must be at least 1, not {count}")
    pool.size = operator.index(count)


def get_num_threads() -> int:
    """Return how many threads ndgrad's own CPU kernels use.

    At first it is the number of cores that the process may use, within a container's quota, or
    `OMP_NUM_THREADS` if that is smaller.
    """
    return pool.size


def parallel_map(kernel: Callable[..., Any], count: int, work: int, *args: Any) -> list[Any]:
    """Call `kernel(start, stop, *args)` on ranges that cover `range(count)`; list the results.

    `work` is the whole cost, in streamed elements. The ranges depend on the number of threads, so
    a reduction must make each of the `count` items a fixed block with a result of its own.
    """
    threads = min(pool.size, count, work // _WORK_PER_THREAD)
    if threads <= 1:
        return [kernel(0, count, *args)]
    ranges = min(count, threads * _RANGES_PER_THREAD)
    job = _Job(kernel, args, [count * i // ranges for i in range(ranges + 1)])
    try:
        pool.offer(job, threads - 1)
        job.work()
    finally:
        job.finish()
        job.args = ()  # a worker that has yet to wake must not keep the buffers alive
    if job.error is not None:
        raise job.error
    return job.results
