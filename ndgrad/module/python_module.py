"""Modules without parameters, written in Python."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.errors import InvalidValueError
from ndgrad.io import DataBatch
from ndgrad.metric import EvalMetric
from ndgrad.module.base_module import BaseModule
from ndgrad.module.checkpoints import Params
from ndgrad.module.interface import Descs, HeadGradients, Log
from ndgrad.ndarray import NDArray
from ndgrad.symbol.executor import Requests


class PythonModule(BaseModule):
    """A base class for modules that are written in Python and have no parameters.

    A subclass defines `_compute_output_shapes`, which returns a pair `(name, shape)` for each
    output, and `forward` and `get_outputs`. For training it also defines `backward` and
    `get_input_grads`.

    Args:
        data_names: The names of the inputs.
        label_names: The names of the labels, or None.
        output_names: The names of the outputs.
        logger: The `logging.Logger` for progress and warnings. By default it is the root logger.
    """

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Log = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = list(data_names), list(output_names)
        self._label_names = list(label_names or ())
        self._data_shapes: Descs = []
        self._label_shapes: Descs | None = None
        self._output_shapes: Descs = []

    @property
    def data_names(self) -> Sequence[str]:
        return self._data_names

    @property
    def output_names(self) -> Sequence[str]:
        return self._output_names

    @property
    def data_shapes(self) -> Descs:
        return self._data_shapes

    @property
    def label_shapes(self) -> Descs | None:
        return self._label_shapes

    @property
    def output_shapes(self) -> Descs:
        return self._output_shapes

    def bind(
        self,
        data_shapes: Descs,
        label_shapes: Descs | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: object = None,
        grad_req: Requests = "write",
    ) -> None:
        if self._is_repeated("bind", "binded", force_rebind):
            return
        if grad_req != "write" or [name for name, _ in data_shapes] != self._data_names:
            raise InvalidValueError(
                f"bind: needs grad_req='write', and the data {self._data_names}"
            )
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self._output_shapes = self._compute_output_shapes()
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def _compute_output_shapes(self) -> Descs:
        """The name and shape of each output, from `_data_shapes` and `_label_shapes`."""
        raise self._lacks("_compute_output_shapes")

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_params(self, *args: object, **kwargs: object) -> None:
        """Mark the module as initialized. It has no parameters, so the arguments are not used."""
        self.params_initialized = True

    def init_optimizer(self, *args: object, **kwargs: object) -> None:
        """Mark the module as ready to train. It needs no optimizer, so no argument is used."""
        self.optimizer_initialized = True

    def update(self) -> None:
        """Do nothing, since there are no parameters."""

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any], pre_sliced: bool = False
    ) -> None:
        if pre_sliced:
            raise self._lacks("parts for several devices")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """A loss whose gradient is computed in Python, for the end of a `SequentialModule`.

    Its output is its input, unchanged.

    Args:
        name: The module's name. Its output is called `NAME_output`.
        data_names: A list with the name of its one input.
        label_names: A list with the name of its one label.
        logger: The `logging.Logger` for progress and warnings. By default it is the root logger.
        grad_func: A function of the input and the label, which returns the loss's gradient as an
            NDArray or a NumPy array of the input's shape. A subclass may define `_backward_impl`
            instead.
    """

    _scores: NDArray
    _labels: NDArray
    _scores_grad: NDArray

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Log = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise InvalidValueError("PythonLossModule: takes one input and one label")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name, self._grad_func = name, grad_func

    def _compute_output_shapes(self) -> Descs:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: HeadGradients = None) -> None:
        if out_grads is not None:
            raise InvalidValueError("PythonLossModule.backward: a loss takes no out_grads")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad`. A subclass may define this in place of `grad_func`."""
        if self._grad_func is None:
            raise self._lacks("grad_func")
        gradient = self._grad_func(self._scores, self._labels)
        self._scores_grad = nd.array(gradient, self._scores.context, self._scores.dtype)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
