"""A module with a symbol for each bucket, such as each length of sequence."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.context import CPU, Context
from ndgrad.core.errors import InvalidValueError
from ndgrad.io import DataBatch
from ndgrad.module import checkpoints
from ndgrad.module.base_module import BaseModule
from ndgrad.module.checkpoints import Params
from ndgrad.module.interface import (
    DEFAULT_OPTIONS,
    Descs,
    Given,
    Groups,
    Log,
    Options,
    RowIds,
    Store,
)
from ndgrad.module.module import Module
from ndgrad.monitor import Monitor
from ndgrad.name import NameManager
from ndgrad.optimizer import Optimizer
from ndgrad.symbol import Symbol
from ndgrad.symbol.executor import Requests

# From a bucket's key to its symbol, data names and label names.
Generator = Callable[[Any], tuple[Symbol, Sequence[str], Sequence[str] | None]]


def _of_current(name: str) -> Any:
    """The current bucket's method or property."""
    own = getattr(BaseModule, name)
    if isinstance(own, property):
        return property(lambda self: getattr(self._curr_module, name), doc=own.__doc__)

    @functools.wraps(own)
    def method(self: BucketingModule, *args: object, **kwargs: object) -> object:
        return getattr(self._curr_module, name)(*args, **kwargs)

    return method


class BucketingModule(BaseModule):
    """A module with a symbol for each bucket, such as each length of sequence.

    Each batch runs the symbol for its `bucket_key`, which is made and bound when that key first
    comes. All buckets share one set of parameters and one optimizer. Properties such as `symbol`
    and `output_shapes` describe the bucket that ran last.

    Args:
        sym_gen: A function from a bucket's key to `(symbol, data_names, label_names)`.
        default_bucket_key: The key whose symbol has all the parameters, usually the largest length.
            It is required.
        logger: The `logging.Logger` for progress and warnings. By default it is the root logger.
        context: The device, or a list of devices among which each batch is divided.
        work_load_list: Each device's relative share of a batch. By default they are equal.
        fixed_param_names: The parameters that are not trained.
        state_names: Variables that are neither inputs nor parameters, such as an RNN's first
            states. `set_states` fills them.
        group2ctxs: For model parallelism, the device for each value of the attribute "ctx_group": a
            dict of devices or of lists of them, or a list with a dict for each entry of `context`.
        compression_params: Must be None or empty: gradients are not compressed.
    """

    def __init__(
        self,
        sym_gen: Generator,
        default_bucket_key: Hashable = None,
        logger: Log = logging,
        context: Context | Sequence[Context] = CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Groups = None,
        compression_params: object = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None:
            raise InvalidValueError("BucketingModule: default_bucket_key must be given")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._options = (
            *(logger, context, work_load_list, fixed_param_names),
            *(state_names, group2ctxs, compression_params),
        )
        self._default = self._curr_module = self._generated(default_bucket_key)
        self._curr_bucket_key = default_bucket_key
        self._buckets = {default_bucket_key: self._default}

    def _generated(self, key: Hashable) -> Module:
        with NameManager():  # so that each bucket's parameters get the same names
            return Module(*self._sym_gen(key), *self._options)  # type: ignore[arg-type]

    symbol = _of_current("symbol")
    data_names, output_names = _of_current("data_names"), _of_current("output_names")
    data_shapes, label_shapes = _of_current("data_shapes"), _of_current("label_shapes")
    output_shapes, update_metric = _of_current("output_shapes"), _of_current("update_metric")
    backward, update = _of_current("backward"), _of_current("update")
    get_outputs, get_input_grads = _of_current("get_outputs"), _of_current("get_input_grads")
    get_states, set_states = _of_current("get_states"), _of_current("set_states")

    def bind(
        self,
        data_shapes: Descs,
        label_shapes: Descs | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: BucketingModule | None = None,
        grad_req: Requests = "write",
    ) -> None:
        if self._is_repeated("bind", "binded", force_rebind):
            return
        lender = shared_module._default if shared_module else None
        options = for_training, inputs_need_grad, True, lender, grad_req
        self._default.bind(data_shapes, label_shapes, *options)
        self._curr_module, self._curr_bucket_key = self._default, self._default_bucket_key
        self._buckets = {self._default_bucket_key: self._default}
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        self.params_initialized = self._default.params_initialized

    def switch_bucket(
        self, bucket_key: Hashable, data_shapes: Descs, label_shapes: Descs | None = None
    ) -> None:
        """Make a bucket the current one, and bind it if it is new. `forward` does this by itself.

        Args:
            bucket_key: The key to pass to `sym_gen`.
            data_shapes: A `DataDesc` or a pair `(name, shape)` for each input, as an iterator's
                `provide_data` has them.
            label_shapes: The same for the labels, or None if there are none.
        """
        self._require("switch_bucket")
        if bucket_key not in self._buckets:
            module, default = self._generated(bucket_key), self._default
            options = self.for_training, self.inputs_need_grad, False, default, default._grad_req
            module.bind(data_shapes, label_shapes, *options)
            for monitor in default._monitors:
                module.install_monitor(monitor)
            self._buckets[bucket_key] = module
        if self._curr_module is not self._buckets[bucket_key]:
            self._curr_module._exec_group.release()
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    @functools.wraps(BaseModule.init_params)
    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.init_params(*args, **kwargs)
        self.params_initialized = True

    @functools.wraps(BaseModule.set_params)
    def set_params(self, *args: Any, **kwargs: Any) -> None:
        self._default.set_params(*args, **kwargs)
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        return self._default.get_params()

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIds = None) -> None:
        self._default.prepare(data_batch, sparse_row_id_fn)  # whose weights all buckets read

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        key = self._default_bucket_key if data_batch.bucket_key is None else data_batch.bucket_key
        self.switch_bucket(key, data_batch.provide_data or (), data_batch.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def install_monitor(self, mon: Monitor) -> None:
        for module in self._buckets.values():
            module.install_monitor(mon)

    def save_checkpoint(self, prefix: str, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write the values to `PREFIX-EPOCH.params`, with the symbols of the buckets used so far.

        Each symbol goes to `PREFIX-KEY-symbol.json`, and the keys, which must be integers, to
        `PREFIX.buckets`.

        Args:
            prefix: The path of the files, up to the dash.
            epoch: The number in the name of the `.params` file, which is written with four digits.
            remove_amp_cast: Leave out the casts that mixed precision has put in the graph.
        """
        keys = nd.array(list(self._buckets), dtype="int32")
        checkpoints.save_checkpoint(prefix, epoch, None, *self.get_params())
        for key, module in self._buckets.items():
            module._symbol.save(f"{prefix}-{key}-symbol.json", remove_amp_cast)
        nd.save(f"{prefix}.buckets", keys)

    @staticmethod
    def load(
        prefix: str,
        epoch: int,
        sym_gen: Generator | None = None,
        default_bucket_key: Hashable = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Make a module with the values of a checkpoint. It has yet to be bound.

        Only the `.params` file is read: the symbols come from `sym_gen`.

        Args:
            prefix: The path of the files, up to the dash.
            epoch: The number in the name of the `.params` file, which is written with four digits.
            sym_gen: A function from a bucket's key to `(symbol, data_names, label_names)`. It is
                required.
            default_bucket_key: The key whose symbol has all the parameters, usually the largest
                length. It is required.
            **kwargs: The other arguments of `BucketingModule`.
        """
        params = checkpoints.load_params(prefix, epoch)
        return BucketingModule.load_dict({}, sym_gen, default_bucket_key, *params, **kwargs)

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Hashable, Symbol] | None = None,
        sym_gen: Generator | None = None,
        default_bucket_key: Hashable = None,
        arg_params: Given = None,
        aux_params: Given = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Make a module from symbols and values in memory. It has yet to be bound.

        Args:
            sym_dict: Symbols by key, which take the place of those from `sym_gen`.
            sym_gen: A function from a bucket's key to `(symbol, data_names, label_names)`. It is
                required.
            default_bucket_key: The key whose symbol has all the parameters, usually the largest
                length. It is required.
            arg_params: Values of the parameters, by name.
            aux_params: Values of the auxiliary states, such as BatchNorm's statistics, by name.
            **kwargs: The other arguments of `BucketingModule`.
        """
        if sym_gen is None:
            raise InvalidValueError("BucketingModule: sym_gen must be given")

        def generate(key: Hashable) -> tuple[Symbol, Sequence[str], Sequence[str] | None]:
            made, data_names, label_names = sym_gen(key)
            return (sym_dict or {}).get(key, made), data_names, label_names

        module = BucketingModule(generate, default_bucket_key, **kwargs)
        module._default._adopt(dict(arg_params or {}), dict(aux_params or {}))
        module.params_initialized = True
        return module
