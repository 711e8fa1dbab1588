"""Watching the results and weights inside a bound symbol; also `ndgrad.mon`."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable

from ndgrad import autograd
from ndgrad.graph.nodes import as_list
from ndgrad.ndarray import NDArray
from ndgrad.symbol.executor import Executor

__all__ = ["Monitor"]

Statistic = Callable[[NDArray], NDArray | list[NDArray]]


def _root_mean_square(x: NDArray) -> NDArray:
    return x.astype("float32", copy=False).norm() / math.sqrt(x.size or 1)


class Monitor:
    """Every `interval` batches, collects `stat_func` of the arrays whose names match `pattern`.

    Those are the results and variables, and with `monitor_all` the inputs of each operator. The
    default statistic is the root mean square. With `sort` they are listed by name.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Statistic | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.stat_func = interval, stat_func or _root_mean_square
        self.re_prog, self.sort, self.monitor_all = re.compile(pattern), sort, monitor_all
        self.activated, self.step = False, 0
        self.queue: list[tuple[int, str, NDArray | list[NDArray]]] = []
        self.exes: list[Executor] = []

    def _collect(self, name: str, array: NDArray) -> None:
        if self.activated and self.re_prog.match(name):
            with autograd.pause():
                values = [x.copy() for x in as_list(self.stat_func(array))]
            self.queue.append((self.step, name, values))

    def install(self, exe: Executor) -> None:
        """Watch an executor."""
        exe.set_monitor_callback(self._collect, self.monitor_all)
        self.exes.append(exe)

    def tic(self) -> None:
        """Call this before each batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after each batch, for the step, name and statistic of each array."""
        for executor in self.exes:
            for name, array in (executor.arg_dict | executor.aux_dict).items():
                self._collect(name, array)
        queue, self.queue, self.activated = self.queue, [], False
        if self.sort:
            queue.sort(key=lambda entry: entry[1])
        return [(step, name, "".join(map(_shown, as_list(values)))) for step, name, values in queue]

    def toc_print(self) -> None:
        """`toc`, into the log."""
        for entry in self.toc():
            logging.getLogger(__name__).info("Batch: %7d %-30s %s", *entry)


def _shown(array: NDArray) -> str:
    return f"{array.asscalar() if array.size == 1 else array.asnumpy()!s}\t"
