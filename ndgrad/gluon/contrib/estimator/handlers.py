"""The handlers that every `fit` has, unless it is given its own of the same class."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.contrib.estimator.events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    Handlers,
    Metrics,
    TrainBegin,
    TrainEnd,
    flat_metrics,
    is_due,
    listed,
)
from ndgrad.metric import Loss

if TYPE_CHECKING:
    from ndgrad.gluon.contrib.estimator.estimator import Estimator


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Ends the training after the epochs or batches that `fit` was given, or its own if fewer.

    Args:
        max_epoch: The most epochs.
        max_batch: The most batches, counted over all epochs.
    """

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = max_epoch, max_batch
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> bool:
        self.current_batch += 1
        self.stop_training |= self.current_batch in (self.max_batch, estimator.max_batch)
        return self.stop_training

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> bool:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch in (self.max_epoch, estimator.max_epoch)
        return self.stop_training


class GradientUpdateHandler(BatchEnd):
    """Calls the trainer's `step` after each batch, with the number of losses as the batch size.

    Args:
        priority: Its place among the handlers of an event, of which the lowest runs first.
    """

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        losses = kwargs["loss"] if isinstance(kwargs["loss"], list) else [kwargs["loss"]]
        estimator.trainer.step(sum(loss.shape[0] for loss in losses))


class MetricHandler(EpochBegin, BatchEnd):
    """Resets metrics before each epoch, and updates them after each batch.

    Args:
        metrics: Some of the estimator's `train_metrics` or `val_metrics`. A `metric.Loss` gets the
            losses, and any other the labels and predictions.
        priority: Its place among the handlers of an event, of which the lowest runs first.
    """

    def __init__(self, metrics: Metrics, priority: float = -1000) -> None:
        self.metrics, self.priority = flat_metrics(metrics), priority

    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, Loss) else "pred"])


class ValidationHandler(TrainBegin, BatchEnd, EpochEnd):
    """Evaluates the model at regular intervals during training.

    Args:
        val_data: The data to evaluate on.
        eval_fn: Usually the estimator's `evaluate`. It is called with the keywords `val_data`,
            `batch_axis` and `event_handlers`.
        epoch_period: The number of epochs between evaluations, or None for none by epochs.
        batch_period: The number of batches between evaluations, or None for none by batches.
        priority: Its place among the handlers of an event, of which the lowest runs first.
        event_handlers: Handlers for the evaluation, which are passed to `eval_fn`.
    """

    def __init__(
        self,
        val_data: object,
        eval_fn: Callable[..., object],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Handlers = None,
    ) -> None:
        self.val_data, self.eval_fn, self.priority = val_data, eval_fn, priority
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.event_handlers = listed(event_handlers, EventHandler)
        self.current_epoch = self.current_batch = 0

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self.current_epoch = self.current_batch = 0

    def _validate(self, estimator: Estimator) -> None:
        handlers, axis = self.event_handlers, estimator.batch_axis
        self.eval_fn(val_data=self.val_data, batch_axis=axis, event_handlers=handlers)

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        self.current_batch += 1
        if is_due(self.current_batch, self.batch_period):
            self._validate(estimator)

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self.current_epoch += 1
        if is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs times and metrics to the estimator's `logger`, after each epoch and at the end.

    Args:
        log_interval: "epoch", or a number of batches, to log at that interval as well.
        metrics: Those of the estimator's `train_metrics` and `val_metrics` to show.
        priority: Its place among the handlers of an event, of which the lowest runs first.
    """

    def __init__(
        self, log_interval: int | str = "epoch", metrics: Metrics = None, priority: float = math.inf
    ) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise InvalidValueError(
                f"LoggingHandler: log_interval must be 'epoch' or positive, not {log_interval!r}"
            )
        self.log_interval, self.priority = log_interval, priority
        self.metrics = flat_metrics(metrics)
        self._restart()

    def _restart(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.train_start = self.epoch_start = self.batch_start = time.time()
        self.log_interval_time = 0.0

    def _report(self, estimator: Estimator, message: str) -> None:
        pairs = [pair for metric in self.metrics for pair in metric.get_name_value()]
        estimator.logger.info(", ".join([message, *(f"{name}: {x:.4f}" for name, x in pairs)]))

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self._restart()
        length = (
            f"{estimator.max_batch} batches"
            if estimator.max_epoch is None
            else f"{estimator.max_epoch} epochs"
        )
        estimator.logger.info(
            f"Training for {length} with {type(estimator.trainer.optimizer).__name__}"
        )

    def train_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        seconds = time.time() - self.train_start
        self._report(estimator, f"Trained for {self.current_epoch} epochs in {seconds:.0f}s")

    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        self.epoch_start, self.batch_index = time.time(), 0

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: object) -> None:
        seconds = time.time() - self.epoch_start
        self._report(estimator, f"[Epoch {self.current_epoch}] {seconds:.3f}s")
        self.current_epoch += 1

    def batch_begin(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        self.batch_start = time.time()

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Any) -> None:
        if isinstance(self.log_interval, int):
            self.processed_samples += kwargs["batch"][0].shape[estimator.batch_axis]
            self.log_interval_time += time.time() - self.batch_start
            if self.batch_index % self.log_interval == 0:
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}]"
                samples = f"[Samples {self.processed_samples}]"
                self._report(estimator, f"{place}{samples} {self.log_interval_time:.3f}s")
                self.log_interval_time = 0.0
        self.batch_index += 1
