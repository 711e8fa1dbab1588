"""Modules in a chain."""

from __future__ import annotations

import copy
import logging
from collections.abc import Sequence
from typing import Any, Self

from ndgrad.core.errors import InvalidValueError
from ndgrad.io import DataBatch
from ndgrad.metric import EvalMetric
from ndgrad.module.base_module import BaseModule
from ndgrad.module.checkpoints import Params
from ndgrad.module.interface import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIONS,
    Descs,
    Given,
    HeadGradients,
    Init,
    Log,
    Options,
    RowIds,
    Store,
)
from ndgrad.monitor import Monitor
from ndgrad.optimizer import Optimizer
from ndgrad.symbol.executor import Requests


class SequentialModule(BaseModule):
    """A chain of modules, in which each one's outputs are the next one's inputs.

    Build it with `add`. The modules' parameters must have different names. `prepare` reaches only
    the first module, and states are read and set on the modules themselves.

    Args:
        logger: The `logging.Logger` for progress and warnings. By default it is the root logger.
    """

    META_TAKE_LABELS, META_AUTO_WIRING = "take_labels", "auto_wiring"

    def __init__(self, logger: Log = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._labelled: list[BaseModule] = []
        self._wired: list[BaseModule] = []

    def add(self, module: BaseModule, take_labels: bool = False, auto_wiring: bool = False) -> Self:
        """Put a module at the end of the chain, which must then be bound again.

        Args:
            module: Any module.
            take_labels: Whether it gets the batch's labels, and takes part in `update_metric`.
            auto_wiring: Match its inputs to the previous module's outputs by position. Otherwise
                their names must be the same.

        Returns:
            This chain, so that calls can follow one another.
        """
        self._modules.append(module)
        self._labelled += [module] * take_labels
        self._wired += [module] * auto_wiring
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def data_names(self) -> Sequence[str]:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> Sequence[str]:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Descs:
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Descs | None:
        return self._labelled[0].label_shapes if self._labelled else None

    @property
    def output_shapes(self) -> Descs:
        return self._modules[-1].output_shapes

    def bind(
        self,
        data_shapes: Descs,
        label_shapes: Descs | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: None = None,
        grad_req: Requests = "write",
    ) -> None:
        if self._is_repeated("bind", "binded", force_rebind):
            return
        if shared_module is not None or not self._modules:
            raise InvalidValueError("SequentialModule.bind: needs modules, and shares with none")
        for position, module in enumerate(self._modules):
            if module in self._wired:
                pairs = zip(module.data_names, data_shapes, strict=True)
                data_shapes = [(name, shape) for name, (_, shape) in pairs]
            labels = label_shapes if module in self._labelled else None
            needs_grad = inputs_need_grad or (for_training and position > 0)
            module.bind(data_shapes, labels, for_training, needs_grad, force_rebind, None, grad_req)
            data_shapes = module.output_shapes
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def init_params(
        self,
        initializer: Init = DEFAULT_INITIALIZER,
        arg_params: Given = None,
        aux_params: Given = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._require("init_params", "binded")
        names: list[str] = []
        for module in self._modules:
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, True)
            names += [name for group in module.get_params() for name in group]
        if len(set(names)) < len(names):
            raise InvalidValueError("SequentialModule: two modules have a parameter of one name")
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        arguments: Params = {}
        auxiliary: Params = {}
        for own_arguments, own_auxiliary in (module.get_params() for module in self._modules):
            arguments |= own_arguments
            auxiliary |= own_auxiliary
        return arguments, auxiliary

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        for module in self._modules:
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIds = None) -> None:
        self._modules[0].prepare(data_batch, sparse_row_id_fn)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._require("forward")
        batch = copy.copy(data_batch)
        for module in self._modules:
            module.forward(batch, is_train=is_train)
            if module is not self._modules[-1]:
                batch.data = module.get_outputs()

    def backward(self, out_grads: HeadGradients = None) -> None:
        for module in reversed(self._modules):
            module.backward(out_grads=out_grads)
            if module is not self._modules[0]:
                out_grads = module.get_input_grads()

    def update(self) -> None:
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any], pre_sliced: bool = False
    ) -> None:
        for module in self._labelled:
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        for module in self._modules:
            module.install_monitor(mon)
