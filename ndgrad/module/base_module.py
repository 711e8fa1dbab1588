"""Fitting, scoring and predicting, from the steps of a module."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ndgrad import metric
from ndgrad import ndarray as nd
from ndgrad.core.disk import Path
from ndgrad.core.errors import InvalidTypeError, InvalidValueError
from ndgrad.graph.nodes import as_list
from ndgrad.io import DataBatch
from ndgrad.metric import EvalMetric
from ndgrad.module.checkpoints import read_params, write_params
from ndgrad.module.interface import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIONS,
    Callbacks,
    Given,
    Init,
    Interface,
    Options,
    RowIds,
    Store,
)
from ndgrad.monitor import Monitor
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer


class BatchEndParam(NamedTuple):
    """What a callback gets after a batch. `locals` are the variables of the loop."""

    epoch: int
    nbatch: int
    eval_metric: EvalMetric | None
    locals: dict[str, Any] | None


def _notify(callbacks: Callbacks, *args: object) -> None:
    for callback in () if callbacks is None else as_list(callbacks):
        callback(*args)


class BaseModule(Interface):
    """A computation with parameters. Call `bind`, `init_params` and `init_optimizer`; or `fit`."""

    def forward_backward(self, data_batch: DataBatch) -> None:
        """`forward` in training, then `backward`."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def set_params(
        self,
        arg_params: Given,
        aux_params: Given,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """`init_params` without an initializer, so that missing parameters keep their values."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self, fname: Path) -> None:
        """Write the parameters and auxiliary states to a file."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: Path) -> None:
        """Load what `save_params` wrote."""
        self.set_params(*read_params(fname))

    def _measure(self, eval_metric: EvalMetric, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _predictions(
        self, data: Any, num_batch: int | None, reset: bool, sparse_row_id_fn: RowIds
    ) -> Iterator[tuple[int, Any]]:
        """Each batch with its number, once its outputs have been computed."""
        self._require("predict")
        if reset:
            data.reset()
        for number, batch in enumerate(itertools.islice(data, num_batch)):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield number, batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        score_end_callback: Callbacks = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: RowIds = None,
    ) -> list[tuple[str, float]]:
        """The names and values of a metric over an iterator, or its first `num_batch` batches."""
        eval_metric, nbatch = metric.create(eval_metric), -1
        eval_metric.reset()
        for nbatch, eval_batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            self._measure(eval_metric, eval_batch)
            _notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _notify(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()  # type: ignore[no-any-return]

    def iter_predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: RowIds = None,
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """For each batch: its outputs without the rows that pad it, its number, and the batch."""
        for number, batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            pad = batch.pad or 0
            yield [y[: len(y) - pad] if pad else y for y in self.get_outputs()], number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: RowIds = None,
    ) -> Any:
        """The outputs for an iterator, or the first output for one array.

        They are joined over the batches, and a lone output comes without a list unless
        `always_output_list`. Without `merge_batches` there is a list of outputs for each batch.
        """
        if isinstance(eval_data, (NDArray, np.ndarray)):
            array = eval_data if isinstance(eval_data, NDArray) else nd.array(eval_data)
            self.forward(DataBatch([array]), is_train=False)
            return self.get_outputs()[0]
        if not hasattr(eval_data, "__iter__") or isinstance(eval_data, (list, tuple)):
            raise InvalidTypeError("predict: eval_data must be an array or a DataIter")
        predictions = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        batches = [[y.copy() for y in outputs] for outputs, _, _ in predictions]
        if not batches or not merge_batches:
            return batches
        merged = [nd.concatenate(list(parts)) for parts in zip(*batches, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIONS,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
        initializer: Init = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Monitor | None = None,
        sparse_row_id_fn: RowIds = None,
    ) -> None:
        """Bind, initialize, and train from `begin_epoch` up to `num_epoch`, logging the metrics.

        A callback is a function or a list of them. `epoch_end_callback` gets the epoch, the symbol
        and the two dicts of `get_params`; the others get a `BatchEndParam`.
        """
        if num_epoch is None:
            raise InvalidValueError("fit: num_epoch must be given")
        shapes = train_data.provide_data, train_data.provide_label
        self.bind(*shapes, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore, optimizer, optimizer_params)
        eval_metric = metric.create(eval_metric)
        for epoch in range(begin_epoch, num_epoch):
            start = time.perf_counter()
            eval_metric.reset()
            values = []
            for nbatch, data_batch in enumerate(train_data):
                if monitor is not None:
                    monitor.tic()
                self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
                self.forward_backward(data_batch)
                self.update()
                self._measure(eval_metric, data_batch)
                if monitor is not None:
                    monitor.toc_print()
                if batch_end_callback is not None:
                    values = eval_metric.get_global_name_value()  # before a callback resets it
                    _notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            for name, value in values or eval_metric.get_global_name_value():
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)
            params = self.get_params()
            self.set_params(*params)  # so that the devices share their running statistics
            _notify(epoch_end_callback, epoch, self.symbol, *params)
            if eval_data is not None:
                measured = eval_metric if validation_metric is None else validation_metric
                callbacks = eval_batch_end_callback, eval_end_callback
                for name, value in self.score(
                    eval_data, measured, None, *callbacks, True, epoch, sparse_row_id_fn
                ):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()
