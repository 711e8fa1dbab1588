"""The training loop."""

from __future__ import annotations

import copy
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from ndgrad.core.context import CPU, Context, gpu, num_gpus
from ndgrad.core.errors import InvalidValueError, naming, warn
from ndgrad.gluon.block import Block
from ndgrad.gluon.contrib.estimator import events, handlers
from ndgrad.gluon.contrib.estimator.batch_processor import BatchProcessor, Parts
from ndgrad.gluon.contrib.estimator.events import (
    EventHandler,
    Handlers,
    Metrics,
    flat_metrics,
    listed,
)
from ndgrad.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from ndgrad.gluon.trainer import Trainer
from ndgrad.initializer import InitializerLike
from ndgrad.io import DataIter
from ndgrad.metric import Accuracy, EvalMetric
from ndgrad.metric import Loss as LossMetric
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int

Batches = Iterable[Sequence[NDArray]]

_EVENTS = {
    "train_begin": events.TrainBegin, "epoch_begin": events.EpochBegin,
    "batch_begin": events.BatchBegin, "batch_end": events.BatchEnd, "epoch_end": events.EpochEnd,
    "train_end": events.TrainEnd,
}  # fmt: skip


class Estimator:
    """A ready-made training loop, which calls event handlers as it goes.

    It logs its progress to standard output, through its attribute `logger`.

    Args:
        net: The network.
        loss: A `gluon.loss.Loss`, called as `loss(net(data), label)`.
        train_metrics: A metric or a list of them. By default they are the loss and, with softmax
            cross-entropy, the accuracy. "training " is put before their names.
        val_metrics: The metrics of evaluation; by default, copies of those. "validation " is put
            before their names.
        initializer: The initializer for parameters that are not initialized yet.
        trainer: The `Trainer`. By default it is SGD at a rate of 0.001, with a warning.
        context: The device, or a list of devices that share each batch. By default it is the first
            GPU, or else the CPU.
        val_net: The network for evaluation, if it is not `net`. It should share `net`'s parameters.
        val_loss: The loss for evaluation, if it is not `loss`.
        batch_processor: A `BatchProcessor`, for batches that are not pairs of data and labels.

    Examples:
        >>> net = mx.gluon.nn.Dense(1)
        >>> net.initialize()
        >>> trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
        >>> loop = mx.gluon.contrib.estimator.Estimator(
        ...     net, mx.gluon.loss.L2Loss(), trainer=trainer, context=mx.cpu()
        ... )
        >>> loop.fit([(mx.nd.ones((4, 2)), mx.nd.ones(4))], epochs=2)
        Training for 2 epochs with SGD
        [Epoch 0] ...
    """

    logger = logging.getLogger("Estimator")  # each instance has its own, which prints

    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Metrics = None,
        val_metrics: Metrics = None,
        initializer: InitializerLike = None,
        trainer: Trainer | None = None,
        context: Context | Sequence[Context] | None = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = loss, loss if val_loss is None else val_loss
        self.batch_processor = batch_processor or BatchProcessor()
        with naming("Estimator"):
            for name, given, kind in (
                ("loss", self.loss, Loss),
                ("val_loss", self.val_loss, Loss),
                ("trainer", trainer, Trainer),
                ("batch_processor", batch_processor, BatchProcessor),
            ):
                if given is not None and not isinstance(given, kind):
                    raise ValueError(f"{name} must be a {kind.__name__}, not {given!r}")
            self.context = listed(context, Context) or [gpu(0) if num_gpus() else CPU]
            self._name_metrics(flat_metrics(train_metrics), flat_metrics(val_metrics))
        self._initialize(initializer)
        if trainer is None:
            warn("Estimator: no trainer was given, so it uses SGD at a rate of 0.001")
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer, self.batch_axis = trainer, 0
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))

    def _name_metrics(self, training: list[EvalMetric], validation: list[EvalMetric]) -> None:
        if not training:
            training = [Accuracy()] if isinstance(self.loss, SoftmaxCrossEntropyLoss) else []
            training.append(LossMetric(self.loss.name.rstrip("0123456789")))
        # A metric that served both would be reset by each.
        validation = [copy.deepcopy(m) if m in training else m for m in validation or training]
        for stage, metrics in (("training ", training), ("validation ", validation)):
            for metric in metrics:
                metric.name = stage + metric.name.removeprefix("training ").removeprefix(stage)
        self._train_metrics, self._val_metrics = training, validation

    def _initialize(self, initializer: InitializerLike) -> None:
        params = self.net.collect_params().values()
        bare = [each for each in params if not each._arrays and each._deferred is None]
        if initializer is not None and not bare:
            warn("Estimator: the network is initialized already, so initializer is not used")
        for param in bare:
            param.initialize(None, self.context, initializer)

    @property
    def train_metrics(self) -> list[EvalMetric]:
        """The metrics of the current epoch's training."""
        return self._train_metrics

    @property
    def val_metrics(self) -> list[EvalMetric]:
        """The metrics of the last evaluation."""
        return self._val_metrics

    def _with_defaults(self, given: Handlers, *defaults: EventHandler) -> list[EventHandler]:
        chosen, own = listed(given, EventHandler), self.train_metrics + self.val_metrics
        for handler in chosen:
            watched = [*getattr(handler, "metrics", ()), getattr(handler, "monitor", None)]
            for metric in watched:
                if isinstance(metric, EvalMetric) and metric not in own:
                    raise ValueError(
                        f"{type(handler).__name__} has the metric {metric.name!r}, which is not "
                        "one of the estimator's train_metrics or val_metrics"
                    )
        chosen += [d for d in defaults if not any(isinstance(each, type(d)) for each in chosen)]
        return sorted(chosen, key=lambda handler: handler.priority)

    def _tell(self, chosen: list[EventHandler], event: str, **details: object) -> bool:
        """Call each handler of an event, and say whether any asks to stop."""
        hearing = [each for each in chosen if isinstance(each, _EVENTS[event])]
        answers = [getattr(each, event)(self, **details) for each in hearing]
        return any(answers)

    def _epoch(
        self,
        data: Batches,
        process: Callable[..., tuple[Parts, Parts, Parts, Parts]],
        batch_axis: int,
        chosen: list[EventHandler],
    ) -> bool:
        self._tell(chosen, "epoch_begin")
        batch = None
        for batch in data:
            self._tell(chosen, "batch_begin", batch=batch)
            _, label, pred, loss = process(self, batch, batch_axis)
            if self._tell(chosen, "batch_end", batch=batch, pred=pred, label=label, loss=loss):
                break
        if batch is None:
            raise InvalidValueError("Estimator: the data has no batches")
        return self._tell(chosen, "epoch_end")

    def evaluate(
        self, val_data: Batches, batch_axis: int = 0, event_handlers: Handlers = None
    ) -> None:
        """Run `val_net` over a dataset, and leave the results in `val_metrics`.

        Args:
            val_data: A `DataLoader`, or a list of batches.
            batch_axis: The axis along which a batch is split among the devices.
            event_handlers: A handler or a list of them. A `MetricHandler` and a `LoggingHandler`
                are added unless they are among these.
        """
        with naming("Estimator.evaluate"):
            _check_data(val_data)
            metrics = self.val_metrics
            defaults = handlers.MetricHandler(metrics), handlers.LoggingHandler(metrics=metrics)
            chosen = self._with_defaults(event_handlers, *defaults)
        self._epoch(val_data, self.batch_processor.evaluate_batch, batch_axis, chosen)

    def fit(
        self,
        train_data: Batches,
        val_data: Batches | None = None,
        epochs: int | None = None,
        event_handlers: Handlers = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train the network for a number of epochs or of batches.

        Args:
            train_data: A `DataLoader`, or a list of batches.
            val_data: The same, to evaluate after each epoch.
            epochs: The number of passes over `train_data`. Give this or `batches`, not both.
            event_handlers: A handler or a list of them. A `StoppingHandler`,
                `GradientUpdateHandler`, `MetricHandler`, `LoggingHandler` and, with `val_data`, a
                `ValidationHandler` are added unless they are among these.
            batches: The number of batches to train on, over as many epochs as that takes.
            batch_axis: The axis along which a batch is split among the devices.
        """
        with naming("Estimator.fit"):
            _check_data(train_data)
            if (epochs is None) == (batches is None):
                raise ValueError("give either epochs or batches")
            as_int(batches if epochs is None else epochs, "epochs or batches", least=1)
            defaults: list[EventHandler] = [
                handlers.StoppingHandler(),
                handlers.GradientUpdateHandler(),
                handlers.MetricHandler(self.train_metrics),
                handlers.LoggingHandler(metrics=self.train_metrics),
            ]
            if val_data is not None:
                _check_data(val_data)
                defaults.append(handlers.ValidationHandler(val_data, self.evaluate))
            chosen = self._with_defaults(event_handlers, *defaults)
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        self._tell(chosen, "train_begin")
        while not self._epoch(train_data, self.batch_processor.fit_batch, batch_axis, chosen):
            pass
        self._tell(chosen, "train_end")


def _check_data(data: object) -> None:
    if isinstance(data, (DataIter, Iterator, NDArray)) or not isinstance(data, Iterable):
        raise ValueError(f"needs a DataLoader, or a list of batches, not {type(data).__name__}")
