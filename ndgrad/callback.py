"""Functions for `Module.fit` to call after each batch or epoch. They report through `logging`."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Mapping

from ndgrad.core.errors import InvalidValueError
from ndgrad.module.base_module import BatchEndParam
from ndgrad.module.checkpoints import is_due, save_checkpoint
from ndgrad.module.module import Module
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

__all__ = [
    "LogValidationMetricsCallback", "ProgressBar", "Speedometer", "do_checkpoint",
    "log_train_metric", "module_checkpoint",
]  # fmt: skip

_log = logging.getLogger(__name__)


def _check_positive(caller: str, name: str, count: float) -> None:
    if not count > 0:
        raise InvalidValueError(f"{caller}: {name} must be positive, not {count}")


def module_checkpoint(
    mod: Module, prefix: str, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Make an `epoch_end_callback` that saves a module, and if asked its optimizer's state.

    A checkpoint's number is the count of epochs done, so the first epoch writes
    `PREFIX-0001.params`.

    Args:
        mod: The module, whose `save_checkpoint` is called.
        prefix: The path of the files, up to the dash.
        period: The number of epochs between checkpoints.
        save_optimizer_states: Also write the optimizer's state, to `PREFIX-EPOCH.states`.
    """

    def callback(iter_no: int, *unused: object) -> None:
        if is_due(iter_no, period):
            mod.save_checkpoint(prefix, iter_no + 1, save_optimizer_states)

    return callback


def do_checkpoint(prefix: str, period: int = 1) -> Callable[..., None]:
    """Make an `epoch_end_callback` that saves the symbol and its values.

    A checkpoint's number is the count of epochs done, so the first epoch writes
    `PREFIX-symbol.json` and `PREFIX-0001.params`.

    Args:
        prefix: The path of the files, up to the dash.
        period: The number of epochs between checkpoints.
    """

    def callback(
        iter_no: int, sym: Symbol, arg: Mapping[str, NDArray], aux: Mapping[str, NDArray]
    ) -> None:
        if is_due(iter_no, period):
            save_checkpoint(prefix, iter_no + 1, sym, arg, aux)

    return callback


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """Make a `batch_end_callback` that logs the training metric.

    Args:
        period: The number of batches between reports. The first comes after batch 0.
        auto_reset: Have each report cover only the batches since the last one.
    """
    _check_positive("log_train_metric", "period", period)

    def callback(param: BatchEndParam) -> None:
        if param.nbatch % period == 0 and param.eval_metric is not None:
            for name, value in param.eval_metric.get_name_value():
                _log.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
            if auto_reset:
                param.eval_metric.reset_local()

    return callback


class Speedometer:
    """A `batch_end_callback` that logs the samples per second and the metric.

    Args:
        batch_size: The number of samples in a batch.
        frequent: The number of batches between reports.
        auto_reset: Have each report's metric cover only the batches since the last one.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        _check_positive("Speedometer", "frequent", frequent)
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0

    def __call__(self, param: BatchEndParam) -> None:
        count, now = param.nbatch, time.time()
        is_start, self.last_count = not self.init or count < self.last_count, count
        if is_start:
            self.init, self.tic = True, now
        elif count % self.frequent == 0:
            speed = (
                self.frequent * self.batch_size / (now - self.tic) if now > self.tic else math.inf
            )
            metric, self.tic = param.eval_metric, now
            if metric is None:
                _log.info("Iter[%d] Batch [%d]\tSpeed: %.2f samples/sec", param.epoch, count, speed)
                return
            values = "".join(f"\t{name}={value:f}" for name, value in metric.get_name_value())
            first = count - self.frequent if self.auto_reset else 0
            message = "Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s"
            _log.info(message, param.epoch, first, count, speed, values)
            if self.auto_reset:
                metric.reset_local()


class ProgressBar:
    """A `batch_end_callback` that logs a bar, which shows how much of the epoch is done.

    Args:
        total: The number of batches in an epoch.
        length: The length of the bar, in characters.
    """

    def __init__(self, total: int, length: int = 80) -> None:
        _check_positive("ProgressBar", "total", total)
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = ("=" * round(self.bar_len * param.nbatch / self.total)).ljust(self.bar_len, "-")
        _log.info("[%s] %s%%\r", bar, math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the name and the value of each metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            _log.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
