"""One pool of sleeping threads, on which tuned kernels run over ranges without the GIL."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from ndgrad.core.backend import quiet_context
from ndgrad.core.errors import InvalidValueError

# Waking a thread costs about as much as streaming this many elements.
_WORK_PER_THREAD = 1 << 17
# More ranges than threads, so that a thread that starts late or is descheduled delays little.
_RANGES_PER_THREAD = 4


def usable_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def default_num_threads() -> int:
    """The cores that this process may run on, or `OMP_NUM_THREADS` if that is fewer."""
    cores = len(usable_cores())
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) > 0 else cores


class _Job:
    """Ranges of one kernel call, claimed one at a time by the caller and the workers."""

    def __init__(self, kernel: Callable[..., Any], args: tuple[Any, ...], bounds: list[int]):
        self.kernel, self.args, self.bounds = kernel, args, bounds
        self.results: list[Any] = [None] * (len(bounds) - 1)
        self.unclaimed = iter(range(len(self.results)))
        self.error: BaseException | None = None
        self.working: list[threading.Lock] = []

    def work(self) -> None:
        for i in self.unclaimed:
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
            for _ in self.unclaimed:
                pass
            for busy in self.working:
                with busy:
                    pass
        except BaseException:
            self.finish()
            raise


class _Pool:
    def __init__(self) -> None:
        self.size = default_num_threads()
        self.forget_workers()

    def forget_workers(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.workers = 0
        self.growing = threading.Lock()

    def offer(self, job: _Job, helpers: int) -> None:
        if self.workers < helpers:
            with self.growing:
                while self.workers < helpers:
                    threading.Thread(target=self.serve, name="ndgrad", daemon=True).start()
                    self.workers += 1
        for _ in range(helpers):
            self.jobs.put(job)

    def serve(self) -> None:
        while True:
            self.jobs.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_workers)


def set_num_threads(count: int) -> None:
    """Set how many threads ndgrad's own CPU kernels use. Results do not depend on it."""
    if operator.index(count) < 1:
        raise InvalidValueError(f"set_num_threads: count must be at least 1, not {count}")
    _pool.size = operator.index(count)


def get_num_threads() -> int:
    """How many threads ndgrad's own CPU kernels use."""
    return _pool.size


def parallel(kernel: Callable[..., Any], count: int, work: int, *args: Any) -> list[Any]:
    """Call `kernel(start, stop, *args)` on ranges that cover `range(count)`; list the results.

    `work` is the whole cost, in streamed elements. The ranges depend on the number of threads, so
    a reduction must make each of the `count` items a fixed block with a result of its own.
    """
    threads = min(_pool.size, count, work // _WORK_PER_THREAD)
    if threads <= 1:
        return [kernel(0, count, *args)]
    ranges = min(count, threads * _RANGES_PER_THREAD)
    job = _Job(kernel, args, [count * i // ranges for i in range(ranges + 1)])
    try:
        _pool.offer(job, threads - 1)
        job.work()
    finally:
        job.finish()
        job.args = ()  # a worker that has yet to wake must not keep the buffers alive
    if job.error is not None:
        raise job.error
    return job.results
