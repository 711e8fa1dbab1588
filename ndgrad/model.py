"""Checkpoints of symbols, and `FeedForward`, the oldest way to train one."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndgrad import io
from ndgrad.core.context import CPU, Context
from ndgrad.core.errors import InvalidValueError
from ndgrad.graph.nodes import as_list
from ndgrad.module.base_module import BatchEndParam
from ndgrad.module.checkpoints import load_checkpoint, load_params, save_checkpoint
from ndgrad.module.interface import DEFAULT_INITIALIZER, Given, Init
from ndgrad.module.module import Module
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


class FeedForward:
    """A symbol with its parameters and its way of training, on top of `Module`.

    It takes iterators, or arrays in batches of `numpy_batch_size`. `epoch_size` sets the number of
    batches in an epoch. `kwargs` are the optimizer's options.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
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
        """The outputs as NumPy arrays; with `return_data`, also the data and the labels."""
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
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The value of a metric over an iterator, or a list for several."""
        found = self._predictor(X).score(X, eval_metric, num_batch, batch_end_callback, reset=reset)
        return found[0][1] if len(found) == 1 else [value for _, value in found]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Train, as `Module.fit` does. `eval_data` may be a pair of arrays."""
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
        """`save_checkpoint`, by default for `num_epoch`."""
        if (epoch := self.num_epoch if epoch is None else epoch) is None:
            raise InvalidValueError("FeedForward.save: epoch must be given")
        params = self.arg_params or {}, self.aux_params or {}
        save_checkpoint(prefix, epoch, self.symbol, *params, remove_amp_cast)

    @staticmethod
    def load(
        prefix: str, epoch: int, ctx: Context | Sequence[Context] | None = None, **kwargs: Any
    ) -> FeedForward:
        """The model of a checkpoint, ready to predict or to go on training."""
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
        optimizer: Any = "sgd",
        initializer: Init = DEFAULT_INITIALIZER,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        **kwargs: Any,
    ) -> FeedForward:
        """A new model, after `fit`."""
        model = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        model.fit(
            *(X, y, eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore),
            *(logger, work_load_list, None, eval_end_callback, eval_batch_end_callback),
        )
        return model
