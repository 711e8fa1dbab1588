"""The steps that every kind of module offers."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeAlias

from ndgrad.core.context import Context
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import MXNetError, UnsupportedError
from ndgrad.initializer import Uniform
from ndgrad.io import DataBatch, DataDesc
from ndgrad.kvstore import KVStoreBase
from ndgrad.metric import EvalMetric
from ndgrad.module.checkpoints import Params
from ndgrad.monitor import Monitor
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer
from ndgrad.optimizer.optimizer import DefaultRate
from ndgrad.symbol import Symbol
from ndgrad.symbol.executor import Requests

Descs: TypeAlias = Sequence[DataDesc | tuple[str, Shape]]
RowIds: TypeAlias = Callable[[DataBatch], Mapping[str, NDArray]] | None
Given: TypeAlias = Mapping[str, NDArray] | None
Init: TypeAlias = Callable[..., object] | None
Callbacks: TypeAlias = Callable[..., object] | Sequence[Callable[..., object]] | None
Groups: TypeAlias = (
    Mapping[str, Context | Sequence[Context]] | Sequence[Mapping[str, Context] | None] | None
)
HeadGradients: TypeAlias = NDArray | Sequence[NDArray] | None
Log: TypeAlias = logging.Logger | ModuleType  # or `logging` itself
Metric: TypeAlias = "str | EvalMetric | Callable[..., object] | Sequence[Metric]"
Options: TypeAlias = Mapping[str, object] | Iterable[tuple[str, object]] | None
Store: TypeAlias = str | KVStoreBase | None

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIONS = (("learning_rate", DefaultRate(0.01)),)

_STAGES = {
    "binded": "bind",
    "params_initialized": "init_params",
    "optimizer_initialized": "init_optimizer",
}


class Interface:
    def __init__(self, logger: Log = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None

    def _require(self, caller: str, stage: str = "params_initialized") -> None:
        """Refuse a call that comes before `stage`, or before an earlier one."""
        if self.binded and self.params_initialized and getattr(self, stage):
            return
        for flag, method in _STAGES.items():
            if not getattr(self, flag):
                raise MXNetError(f"{type(self).__name__}.{caller}: call {method} first")
            if flag == stage:
                return

    def _is_repeated(self, caller: str, stage: str, force: bool) -> bool:
        if repeated := getattr(self, stage) and not force:
            self.logger.warning(
                "%s: this has been done, and is not forced, so it is skipped", caller
            )
        return bool(repeated)

    def _lacks(self, name: str) -> UnsupportedError:
        return UnsupportedError(f"{type(self).__name__} has no {name}")

    @property
    def symbol(self) -> Symbol | None:
        """The symbol that it computes, if it has one."""
        return self._symbol  # type: ignore[no-any-return]

    @property
    def data_names(self) -> Sequence[str]:
        """The names of the inputs."""
        raise self._lacks("data_names")

    @property
    def output_names(self) -> Sequence[str]:
        """The names of the outputs."""
        raise self._lacks("output_names")

    @property
    def data_shapes(self) -> Descs:
        """The name and shape of each input."""
        raise self._lacks("data_shapes")

    @property
    def label_shapes(self) -> Descs | None:
        """The name and shape of each label, or None if it is bound without labels."""
        raise self._lacks("label_shapes")

    @property
    def output_shapes(self) -> Descs:
        """The name and shape of each output."""
        raise self._lacks("output_shapes")

    def bind(
        self,
        data_shapes: Descs,
        label_shapes: Descs | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Requests = "write",
    ) -> None:
        """Allocate the arrays for batches of the given shapes. Call this first.

        The shapes of the parameters and outputs are inferred. Batches of other shapes may still be
        passed to `forward`.

        Args:
            data_shapes: A `DataDesc` or a pair `(name, shape)` for each input, as an iterator's
                `provide_data` has them.
            label_shapes: The same for the labels, or None if there are none.
            for_training: Whether to allocate gradients. Otherwise the module only predicts, and
                output layers such as `SoftmaxOutput` need no labels.
            inputs_need_grad: Also compute the inputs' gradients, for `get_input_grads`.
            force_rebind: Bind again if it is bound already, and keep the parameters' values.
                Otherwise a second call logs a warning and does nothing.
            shared_module: A bound and initialized module whose parameter arrays and optimizer this
                one uses. A `SequentialModule` refuses one.
            grad_req: "write" to overwrite each gradient in `backward`, "add" to accumulate, or
                "null" for none. It may also be a list in the order of the symbol's arguments, or a
                dict by name, in which a missing name means "write".
        """
        raise self._lacks("bind")

    def init_params(
        self,
        initializer: Init = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters and auxiliary states their first values.

        Args:
            initializer: The `Initializer` for what has no given value. A variable's own `init`
                takes precedence over it. With None, those keep the values that they have.
            arg_params: Values of the parameters, by name.
            aux_params: Values of the auxiliary states, such as BatchNorm's statistics, by name.
            allow_missing: Whether a dict that is given may lack some of the names.
            force_init: Initialize again if that has been done. Otherwise a second call logs a
                warning and does nothing.
            allow_extra: Has no effect here. Names that the module lacks are always skipped, so that
                the checkpoint of a larger network can start a smaller one.
        """
        raise self._lacks("init_params")

    def get_params(self) -> tuple[Params, Params]:
        """The parameters and the auxiliary states, as two dicts of arrays on the CPU.

        A `Module` reuses the arrays: later calls overwrite them, so copy what you want to keep. An
        edit of them takes effect when they are passed to `set_params`.
        """
        raise self._lacks("get_params")

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        """Choose how gradients are summed and applied. Call it after `init_params`.

        Args:
            kvstore: The key-value store that sums the gradients over devices and processes: a
                `KVStore`, the name of one, or None. On a single device in a single process, a local
                one is not needed and not made. Without a store, each device is updated from its own
                gradients alone.
            optimizer: An `Optimizer`, or the name of one. One given by name gets `rescale_grad = 1
                / batch_size`, with the batch size counted over all processes.
            optimizer_params: The arguments for an optimizer that is given by name, as a dict or as
                pairs. An `Optimizer` keeps its own settings.
            force_init: Replace an optimizer that has been set. Otherwise a second call logs a
                warning and does nothing.
        """
        raise self._lacks("init_optimizer")

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIds = None) -> None:
        """Fetch from the key-value store the rows of sparse weights that a batch needs.

        `fit`, `score` and `predict` call it before each batch of an iterator. Without a store, each
        device has all the rows already.

        Args:
            data_batch: The batch that comes next.
            sparse_row_id_fn: A function from the batch to a dict, with an array of row ids under
                the name of each row-sparse parameter. With None, nothing is fetched.
        """

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Compute the outputs for a batch. `get_outputs` returns them.

        The batch may have other shapes than those given to `bind`, if the parameters' shapes stay
        the same. Do not write to its arrays before `backward`.

        Args:
            data_batch: A `DataBatch`. A `Module` also takes a list, with one for each device.
            is_train: Whether layers such as dropout and BatchNorm act as in training. By default
                they do if the module was bound with `for_training`.
        """
        raise self._lacks("forward")

    def backward(self, out_grads: HeadGradients = None) -> None:
        """Compute the gradients for the last `forward`.

        Args:
            out_grads: The gradient of each output, with that output's shape. By default they are
                ones. Loss layers such as `SoftmaxOutput` need none.
        """
        raise self._lacks("backward")

    def update(self) -> None:
        """Update the parameters with the optimizer, from the gradients of the last `backward`."""
        raise self._lacks("update")

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs of the last `forward`, as a list in the order of `output_names`.

        Args:
            merge_multi_context: Join the devices' parts along the batch axis. Otherwise each entry
                is a list with one array for each device.
        """
        raise self._lacks("get_outputs")

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs' gradients from the last `backward`, as a list. It needs `inputs_need_grad`.

        Args:
            merge_multi_context: Join the devices' parts along the batch axis. Otherwise each entry
                is a list with one array for each device.
        """
        raise self._lacks("get_input_grads")

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of the variables in `state_names`, as a list. It is empty if there are none.

        Args:
            merge_multi_context: Join the devices' parts along the batch axis. Otherwise each entry
                is a list with one array for each device.
        """
        return []

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Fill the variables in `state_names`. Give either `states` or `value`.

        Args:
            states: An array for each state, or a list with one array for each device.
            value: A number for every entry of every state.
        """
        if states or value:
            raise self._lacks("states")

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any], pre_sliced: bool = False
    ) -> None:
        """Add the outputs of the last `forward` to a metric.

        Args:
            eval_metric: The `EvalMetric` to update.
            labels: The batch's list of label arrays.
            pre_sliced: Whether `labels` has one such list for each device.
        """
        raise self._lacks("update_metric")

    def install_monitor(self, mon: Monitor) -> None:
        """Let a monitor see the intermediate results and the weights. Call it after `bind`.

        Args:
            mon: The `Monitor`.
        """
        raise self._lacks("install_monitor")
