"""Watching the results and weights inside a bound symbol; also `ndgrad.mon`."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable

from ndgrad import autograd
from ndgrad.core.errors import InvalidValueError
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_list
from ndgrad.symbol.executor import Executor

__all__ = ["Monitor"]

Statistic = Callable[[NDArray], NDArray | list[NDArray]]


def _root_mean_square(x: NDArray) -> NDArray:
    return x.astype("float32", copy=False).norm() / math.sqrt(x.size or 1)


class Monitor:
    """Collects a statistic of each intermediate result and variable in a bound symbol.

    Pass it to `Module.fit`. In a loop of your own, `install` it, and call `tic` before each batch
    and `toc` after it. A symbol that is watched runs one operator at a time, without fusion.

    Args:
        interval: The number of batches between collections. The first batch is one.
        stat_func: A function from an NDArray to an NDArray or a list of them. By default it is the
            root mean square, `norm(x) / sqrt(x.size)`.
        pattern: A regular expression. Only arrays whose names start with a match are seen.
        sort: List the statistics by name. Otherwise the results come in the order in which they
            were computed, and then the variables.
        monitor_all: Also collect the inputs of each operator.

    Examples:
        >>> executor = mx.sym.relu(mx.sym.var("x"), name="y").simple_bind(mx.cpu(), x=(2,))
        >>> monitor = mx.monitor.Monitor(1, mx.nd.max)
        >>> monitor.install(executor)
        >>> monitor.tic()
        >>> _ = executor.forward(x=mx.nd.array([-2, -1]))
        >>> [(name, float(text)) for step, name, text in monitor.toc()]
        [('y_output', 0.0), ('x', -1.0)]
    """

    def __init__(
        self,
        interval: int,
        stat_func: Statistic | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        if not interval > 0:
            raise InvalidValueError(f"Monitor: interval must be positive, not {interval}")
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
        """Watch an executor. For a module, call its `install_monitor`.

        Args:
            exe: The `Executor`. This replaces any monitor callback that it has.
        """
        exe.set_monitor_callback(self._collect, self.monitor_all)
        if exe not in self.exes:  # each call of `fit` installs it again
            self.exes.append(exe)

    def tic(self) -> None:
        """Count a batch, and start collecting if it is due. Call this before `forward`."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Stop collecting. Call this after the batch.

        Returns:
            A triple for each array: the number of the batch, from 1; the array's name; and its
            statistic as text. The list is empty for a batch that was not due.
        """
        for executor in self.exes:
            for name, array in (executor.arg_dict | executor.aux_dict).items():
                self._collect(name, array)
        queue, self.queue, self.activated = self.queue, [], False
        if self.sort:
            queue.sort(key=lambda entry: entry[1])
        return [(step, name, "".join(map(_shown, as_list(values)))) for step, name, values in queue]

    def toc_print(self) -> None:
        """Call `toc`, and log each of its entries at the level INFO."""
        for entry in self.toc():
            logging.getLogger(__name__).info("Batch: %7d %-30s %s", *entry)


def _shown(array: NDArray) -> str:
    return f"{array.asscalar() if array.size == 1 else array.asnumpy()!s}\t"
