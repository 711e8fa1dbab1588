"""Fitting, scoring and predicting, from the steps of a module."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ndgrad import metric
from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.disk import Path
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming
from ndgrad.io import DataBatch, DataIter
from ndgrad.metric import EvalMetric
from ndgrad.module.checkpoints import read_params, write_params
from ndgrad.module.interface import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIONS,
    Callbacks,
    Descs,
    Given,
    Init,
    Interface,
    Metric,
    Options,
    RowIds,
    Store,
)
from ndgrad.monitor import Monitor
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_list
from ndgrad.optimizer import Optimizer


class LabelledIter(Protocol):
    """What `fit` needs of a `DataIter`."""

    @property
    def provide_data(self) -> Descs: ...
    @property
    def provide_label(self) -> Descs | None: ...
    def __iter__(self) -> Iterator[DataBatch]: ...
    def reset(self) -> None: ...


class BatchEndParam(NamedTuple):
    """What a callback receives after a batch, or at the end of an evaluation.

    Args:
        epoch: The number of the epoch, from 0.
        nbatch: The number of the batch in its epoch, from 0. At the end of an evaluation, the count
            of batches.
        eval_metric: The metric that is being updated, or None.
        locals: The local variables of the calling loop, by name. The batch is "data_batch" in
            `fit`, and "eval_batch" in `score`.
    """

    epoch: int
    nbatch: int
    eval_metric: EvalMetric | None
    locals: dict[str, Any] | None


def _notify(callbacks: Callbacks, *args: object) -> None:
    for callback in () if callbacks is None else as_list(callbacks):
        callback(*args)


class BaseModule(Interface):
    """The base class of modules: a computation with its parameters and its optimizer.

    `fit` does all of training. For a loop of your own, call `bind`, `init_params` and
    `init_optimizer` once, and then `forward`, `backward` and `update` for each batch. A subclass
    defines those steps, and inherits `fit`, `score` and `predict`.

    Args:
        logger: The `logging.Logger` for progress and warnings. By default it is the root logger.
    """

    def forward_backward(self, data_batch: DataBatch) -> None:
        """Run `forward` in training mode, and then `backward`.

        Args:
            data_batch: A `DataBatch` with the data and the labels.
        """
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
        """Overwrite parameters and auxiliary states.

        A `Module` checks all names and shapes before it changes any value.

        Args:
            arg_params: Values of the parameters, by name.
            aux_params: Values of the auxiliary states, such as BatchNorm's statistics, by name.
            allow_missing: Whether the dicts may lack some of the names, which keep their values.
            force_init: If false, a module that is initialized logs a warning and stays as it is.
            allow_extra: Whether, with `allow_missing`, the dicts may have names that a `Module`'s
                symbol lacks. Without `allow_missing`, such names are always skipped.
        """
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self, fname: Path) -> None:
        """Write the parameters and auxiliary states to a file, whole or not at all.

        Args:
            fname: The path. `nd.load` reads the file as a dict, with "arg:" or "aux:" before each
                name.
        """
        write_params(fname, *self.get_params())

    def load_params(self, fname: Path) -> None:
        """Overwrite all parameters and auxiliary states from a file. Call it after `bind`.

        Args:
            fname: The path of a file from `save_params`, or a checkpoint's `.params` file.
        """
        params = read_params(fname)
        with naming(f"load_params: {fname}"):
            self.set_params(*params)

    def _measure(self, eval_metric: EvalMetric, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _predictions(
        self, data: DataIter, num_batch: int | None, reset: bool, sparse_row_id_fn: RowIds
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
        eval_data: DataIter,
        eval_metric: Metric,
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        score_end_callback: Callbacks = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: RowIds = None,
    ) -> list[tuple[str, float]]:
        """Evaluate a metric over the batches of an iterator.

        Args:
            eval_data: A `DataIter` with labels.
            eval_metric: An `EvalMetric`, or anything that `metric.create` takes, such as "acc". It
                is reset first.
            num_batch: The largest number of batches to use. By default, all.
            batch_end_callback: A function, or a list of them, that gets a `BatchEndParam` after
                each batch.
            score_end_callback: The same, but called once at the end.
            reset: Whether to reset the iterator first.
            epoch: The number that the callbacks get as the epoch.
            sparse_row_id_fn: A function from a batch to `{name: row ids}`, for row-sparse weights
                of which only those rows need to be fetched from the key-value store. See `prepare`.

        Returns:
            A list of pairs, with the name and the value of each metric.
        """
        eval_metric, nbatch = metric.create(eval_metric), -1
        eval_metric.reset()
        for nbatch, eval_batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            self._measure(eval_metric, eval_batch)
            _notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _notify(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self,
        eval_data: DataIter,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: RowIds = None,
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """Predict batch by batch.

        Args:
            eval_data: A `DataIter`.
            num_batch: The largest number of batches to use. By default, all.
            reset: Whether to reset the iterator first.
            sparse_row_id_fn: A function from a batch to `{name: row ids}`, for row-sparse weights
                of which only those rows need to be fetched from the key-value store. See `prepare`.

        Returns:
            An iterator of triples: the list of outputs without the rows that pad the batch, the
            batch's number, and the batch.
        """
        for number, batch in self._predictions(eval_data, num_batch, reset, sparse_row_id_fn):
            pad = batch.pad or 0
            yield [y[: len(y) - pad] if pad else y for y in self.get_outputs()], number, batch

    def predict(
        self,
        eval_data: DataIter | NDArray | Buffer,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: RowIds = None,
    ) -> Any:
        """Compute the outputs for all batches of an iterator, or for one array.

        Args:
            eval_data: A `DataIter`. It may also be an NDArray or a NumPy array, which is run as one
                batch. The result is then the first output, and the other arguments do not apply.
            num_batch: The largest number of batches to use. By default, all.
            merge_batches: Join each output over the batches, along axis 0.
            reset: Whether to reset the iterator first.
            always_output_list: With `merge_batches`, return a list even for a single output.
            sparse_row_id_fn: A function from a batch to `{name: row ids}`, for row-sparse weights
                of which only those rows need to be fetched from the key-value store. See `prepare`.

        Returns:
            With `merge_batches`, the output, or a list if there are several. Otherwise a list with
            the list of outputs for each batch. Rows that pad a batch are left out.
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
        train_data: LabelledIter,
        eval_data: DataIter | None = None,
        eval_metric: Metric = "acc",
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
        validation_metric: Metric | None = None,
        monitor: Monitor | None = None,
        sparse_row_id_fn: RowIds = None,
    ) -> None:
        """Bind, initialize and train, and log the metrics after each epoch.

        Steps that have been done are skipped, so a second call goes on training. Each callback is a
        function or a list of them; `mx.callback` has the usual ones.

        Args:
            train_data: A `DataIter` with labels. It is reset after each epoch.
            eval_data: A `DataIter` on which to `score` after each epoch.
            eval_metric: An `EvalMetric`, or anything that `metric.create` takes, such as "acc".
            epoch_end_callback: Called after each epoch, with its number, the symbol, and the two
                dicts of `get_params`.
            batch_end_callback: Called with a `BatchEndParam` after each batch.
            kvstore: The key-value store that sums the gradients over devices and processes: a
                `KVStore`, the name of one, or None. See `init_optimizer`.
            optimizer: An `Optimizer`, or the name of one. One given by name gets `rescale_grad = 1
                / batch_size`, with the batch size counted over all processes.
            optimizer_params: The arguments for an optimizer that is given by name, as a dict or as
                pairs. An `Optimizer` keeps its own settings.
            eval_end_callback: Called with a `BatchEndParam` after each evaluation.
            eval_batch_end_callback: Called with a `BatchEndParam` after each batch of `eval_data`.
            initializer: The `Initializer` for what has no given value.
            arg_params: First values of the parameters, by name.
            aux_params: First values of the auxiliary states, by name.
            allow_missing: Whether those dicts may lack some of the names.
            force_rebind: Bind again, even if the module is bound.
            force_init: Initialize the parameters again, even if they have values.
            begin_epoch: The number of the first epoch. To resume from checkpoint `n`, pass `n`.
            num_epoch: The number of the epoch before which training stops. It is required.
            validation_metric: The metric for `eval_data`, if it is not `eval_metric`.
            monitor: A `Monitor`, whose statistics are logged.
            sparse_row_id_fn: A function from a batch to `{name: row ids}`, for row-sparse weights
                of which only those rows need to be fetched from the key-value store. See `prepare`.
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
