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
Options: TypeAlias = Mapping[str, object] | Iterable[tuple[str, object]] | None
Store: TypeAlias = str | KVStoreBase | None

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIONS = (("learning_rate", 0.01),)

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
        """Make the arrays for batches of these shapes; the parameters may be `shared_module`'s."""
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
        """Give the parameters the values in the dicts, or else those of `initializer`.

        A dict must hold all its parameters unless `allow_missing`. As in MXNet, other names are
        passed over here whatever `allow_extra` says.
        """
        raise self._lacks("init_params")

    def get_params(self) -> tuple[Params, Params]:
        """The parameters and the auxiliary states by name, on the host."""
        raise self._lacks("get_params")

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        """Choose how gradients are summed and applied.

        An optimizer that is given by name divides them by the batch size, over all ranks.
        """
        raise self._lacks("init_optimizer")

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIds = None) -> None:
        """Get ready for a batch: pull the rows that `sparse_row_id_fn(batch)` gives, by name."""

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Compute the outputs for a batch, of any shape. `is_train` defaults to `for_training`.

        The batch is not copied, so it must not be written before `backward`.
        """
        raise self._lacks("forward")

    def backward(self, out_grads: HeadGradients = None) -> None:
        """Compute the gradients, from those of the outputs if they are not losses."""
        raise self._lacks("backward")

    def update(self) -> None:
        """Apply the optimizer to the gradients."""
        raise self._lacks("update")

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs of the last `forward`: each whole, or as a list of the devices' parts."""
        raise self._lacks("get_outputs")

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the inputs, if it was bound with `inputs_need_grad`."""
        raise self._lacks("get_input_grads")

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`, which carry over from batch to batch."""
        return []

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        """Give the states these arrays, laid out as `get_states` does, or else one `value`."""
        if states or value:
            raise self._lacks("states")

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any], pre_sliced: bool = False
    ) -> None:
        """Count the last outputs against `labels`, which if `pre_sliced` are listed by device."""
        raise self._lacks("update_metric")

    def install_monitor(self, mon: Monitor) -> None:
        """Let a `Monitor` see the results inside it."""
        raise self._lacks("install_monitor")
