"""Checkpoints of symbols, and `FeedForward`, the oldest way to train one."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndgrad import io
from ndgrad.core.context import CPU, Context
from ndgrad.core.errors import InvalidTypeError, InvalidValueError
from ndgrad.module.base_module import BatchEndParam
from ndgrad.module.checkpoints import load_checkpoint, load_params, save_checkpoint
from ndgrad.module.interface import DEFAULT_INITIALIZER, Callbacks, Given, Init, Log, Metric, Store
from ndgrad.module.module import Module
from ndgrad.monitor import Monitor
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_list
from ndgrad.optimizer import Optimizer
from ndgrad.symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


class FeedForward:
    """A symbol with its parameters and training settings: the interface that preceded `Module`.

    Variables whose names end in "label" are labels. After `fit`, the attributes `arg_params` and
    `aux_params` hold the trained values.

    Args:
        symbol: The computation, usually ending in a loss layer.
        ctx: The device, or a list of devices among which each training batch is divided. By default
            it is the CPU.
        num_epoch: The number of the epoch before which training stops.
        epoch_size: The number of batches in an epoch. By default an epoch is one pass over the
            data.
        optimizer: An `Optimizer`, or the name of one.
        initializer: The `Initializer` for what has no given value.
        numpy_batch_size: The batch size for data that is given as an array.
        arg_params: Values of the parameters, by name.
        aux_params: Values of the auxiliary states, such as BatchNorm's statistics, by name.
        allow_extra_params: Whether `fit` accepts names in `arg_params` that the symbol lacks.
        begin_epoch: The number of the first epoch.
        **kwargs: The arguments for an optimizer that is given by name, such as `learning_rate`.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Init = DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: object,
    ) -> None:
        self.symbol, self.ctx = symbol, as_list(ctx or CPU)
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.kwargs, self.initializer = optimizer, kwargs, initializer
        self.arg_params, self.aux_params = arg_params, aux_params
        self.numpy_batch_size, self.allow_extra_params = numpy_batch_size, allow_extra_params

    def _batches(self, X: Any, y: Any = None, is_train: bool = False) -> Any:
        if not isinstance(X, (NDArray, np.ndarray)):
            return X
        if y is None and is_train:
            raise InvalidValueError("FeedForward: training on an array needs the labels y")
        labels = np.zeros(len(X)) if y is None else y
        labels = labels.reshape(-1) if labels.shape[1:] == (1,) else labels
        names = [name for name in self.symbol.list_arguments() if name.endswith("label")]
        size, last = min(len(X), self.numpy_batch_size), "roll_over" if is_train else "pad"
        label_name = names[0] if len(names) == 1 else "softmax_label"
        return io.NDArrayIter(X, labels, size, is_train, last, label_name=label_name)

    def _module(self, batches: Any, contexts: Sequence[Context], **options: Any) -> Module:
        data_names = [name for name, _ in batches.provide_data]
        labels = {name for name, _ in batches.provide_label or ()}
        label_names = [
            x for x in self.symbol.list_arguments() if x in labels or x.endswith("label")
        ]
        return Module(self.symbol, data_names, label_names, context=contexts, **options)

    def _predictor(self, batches: Any) -> Module:
        module = self._module(batches, self.ctx[:1])
        module.bind(batches.provide_data, for_training=False)
        module.set_params(self.arg_params or {}, self.aux_params or {})
        return module

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """Compute the outputs for all the data, on the first device.

        Args:
            X: A `DataIter`, or an NDArray or NumPy array with an example in each row.
            num_batch: The largest number of batches to use. By default, all.
            return_data: Also return the data and the labels that were used.
            reset: Whether to reset the iterator first.

        Returns:
            The output as a NumPy array, or a list if there are several. With `return_data`, a tuple
            of the outputs, the data and the labels, each in that form.
        """
        batches, collected = self._batches(X), []
        for outputs, _, batch in self._predictor(batches).iter_predict(batches, num_batch, reset):
            given = (batch.data, batch.label or ()) if return_data else ()
            groups = [[y.asnumpy() for y in outputs]]
            groups += [[x.asnumpy()[: len(x) - (batch.pad or 0)] for x in each] for each in given]
            collected.append(groups)
        joined = [
            [np.concatenate(parts) for parts in zip(*group, strict=True)]
            for group in zip(*collected, strict=True)
        ]
        results = tuple(group[0] if len(group) == 1 else group for group in joined)
        return results if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: Metric = "acc",
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        reset: bool = True,
    ) -> Any:
        """Evaluate a metric over the batches of an iterator, on the first device.

        Args:
            X: A `DataIter` with labels.
            eval_metric: An `EvalMetric`, or anything that `metric.create` takes, such as "acc".
            num_batch: The largest number of batches to use. By default, all.
            batch_end_callback: A function, or a list of them, that gets a `BatchEndParam` after
                each batch.
            reset: Whether to reset the iterator first.

        Returns:
            The metric's value, or a list if there are several.
        """
        if isinstance(X, (NDArray, np.ndarray)):
            raise InvalidTypeError("FeedForward.score: X must be a DataIter, which has the labels")
        found = self._predictor(X).score(X, eval_metric, num_batch, batch_end_callback, reset=reset)
        return found[0][1] if len(found) == 1 else [value for _, value in found]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Metric = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: Store = "local",
        logger: Log | None = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Monitor | None = None,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
    ) -> None:
        """Train from `begin_epoch` up to `num_epoch`, and log the metrics after each epoch.

        Args:
            X: A `DataIter` with labels, or an NDArray or NumPy array with an example in each row.
            y: The labels, if `X` is an array.
            eval_data: A `DataIter` or a pair of data and labels, on which to score after each
                epoch.
            eval_metric: An `EvalMetric`, or anything that `metric.create` takes, such as "acc".
            epoch_end_callback: A function, or a list of them, called after each epoch with its
                number, the symbol, the parameters and the auxiliary states.
            batch_end_callback: Called with a `BatchEndParam` after each batch.
            kvstore: The key-value store that sums the gradients over devices and processes, or its
                name.
            logger: The `logging.Logger` for progress and warnings. By default it is the root
                logger.
            work_load_list: Each device's relative share of a batch. By default they are equal.
            monitor: A `Monitor`, whose statistics are logged.
            eval_end_callback: Called with a `BatchEndParam` after each evaluation.
            eval_batch_end_callback: Called with a `BatchEndParam` after each batch of `eval_data`.
        """
        batches = self._batches(X, y, is_train=True)
        if self.epoch_size is not None:
            batches = io.ResizeIter(batches, self.epoch_size, reset_internal=False)
        if isinstance(eval_data, (list, tuple)):
            data, labels = (np.asarray(x) if isinstance(x, list) else x for x in eval_data)
            eval_data = self._batches(data, labels)
        extra = set(self.arg_params or ()).difference(self.symbol.list_arguments())
        if extra and not self.allow_extra_params:
            raise InvalidValueError(f"FeedForward: the symbol has no {min(extra)!r}")
        module = self._module(
            batches, self.ctx, logger=logger or logging, work_load_list=work_load_list
        )
        module.fit(
            *(batches, eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore),
            *(self.optimizer, self.kwargs, eval_end_callback, eval_batch_end_callback),
            *(self.initializer, self.arg_params, self.aux_params),
            allow_missing=True,
            begin_epoch=self.begin_epoch,
            num_epoch=self.num_epoch,
            monitor=monitor,
        )
        self.arg_params, self.aux_params = module.get_params()

    def save(self, prefix: str, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write the symbol to `PREFIX-symbol.json`, and the values to `PREFIX-EPOCH.params`.

        Args:
            prefix: The path of the files, up to the dash.
            epoch: The number in the name of the `.params` file. By default it is `num_epoch`.
            remove_amp_cast: Leave out the casts that mixed precision has put in the graph.
        """
        if (epoch := self.num_epoch if epoch is None else epoch) is None:
            raise InvalidValueError("FeedForward.save: epoch must be given")
        params = self.arg_params or {}, self.aux_params or {}
        save_checkpoint(prefix, epoch, self.symbol, *params, remove_amp_cast)

    @staticmethod
    def load(
        prefix: str, epoch: int, ctx: Context | Sequence[Context] | None = None, **kwargs: Any
    ) -> FeedForward:
        """Make a model from a checkpoint, ready to predict or to go on training.

        Args:
            prefix: The path of the files, up to the dash.
            epoch: The number in the name of the `.params` file, which becomes `begin_epoch`.
            ctx: The device, or a list of devices among which each training batch is divided. By
                default it is the CPU.
            **kwargs: The other arguments of `FeedForward`.
        """
        symbol, arguments, auxiliary = load_checkpoint(prefix, epoch)
        kwargs |= {"arg_params": arguments, "aux_params": auxiliary, "begin_epoch": epoch}
        return FeedForward(symbol, ctx, **kwargs)

    @staticmethod
    def create(
        symbol: Symbol,
        X: Any,
        y: Any = None,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Init = DEFAULT_INITIALIZER,
        eval_data: Any = None,
        eval_metric: Metric = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: Store = "local",
        logger: Log | None = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
        **kwargs: Any,
    ) -> FeedForward:
        """Make a model, train it with `fit`, and return it.

        Args:
            symbol: The computation, usually ending in a loss layer.
            X: A `DataIter` with labels, or an NDArray or NumPy array with an example in each row.
            y: The labels, if `X` is an array.
            ctx: The device, or a list of devices among which each training batch is divided. By
                default it is the CPU.
            num_epoch: The number of the epoch before which training stops.
            epoch_size: The number of batches in an epoch. By default an epoch is one pass over the
                data.
            optimizer: An `Optimizer`, or the name of one.
            initializer: The `Initializer` for what has no given value.
            eval_data: A `DataIter` or a pair of data and labels, on which to score after each
                epoch.
            eval_metric: An `EvalMetric`, or anything that `metric.create` takes, such as "acc".
            epoch_end_callback: A function, or a list of them, called after each epoch with its
                number, the symbol, the parameters and the auxiliary states.
            batch_end_callback: Called with a `BatchEndParam` after each batch.
            kvstore: The key-value store that sums the gradients over devices and processes, or its
                name.
            logger: The `logging.Logger` for progress and warnings. By default it is the root
                logger.
            work_load_list: Each device's relative share of a batch. By default they are equal.
            eval_end_callback: Called with a `BatchEndParam` after each evaluation.
            eval_batch_end_callback: Called with a `BatchEndParam` after each batch of `eval_data`.
            **kwargs: The other arguments of `FeedForward`, and those of the optimizer.
        """
        model = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        model.fit(
            *(X, y, eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore),
            *(logger, work_load_list, None, eval_end_callback, eval_batch_end_callback),
        )
        return model
