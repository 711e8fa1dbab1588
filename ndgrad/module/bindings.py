"""A module's variables, and its executors for each shape of batch."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad.core.context import CPU, Context
from ndgrad.core.disk import Path
from ndgrad.core.errors import InvalidValueError, UnsupportedError, naming, warn
from ndgrad.graph.rewrites import without_labels
from ndgrad.io import DataDesc
from ndgrad.module.base_module import BaseModule
from ndgrad.module.checkpoints import Params
from ndgrad.module.executor_group import DataParallelExecutorGroup as Group
from ndgrad.module.executor_group import batch_axis, resized
from ndgrad.module.interface import Descs, Groups, Log
from ndgrad.module.updating import Updating
from ndgrad.monitor import Monitor
from ndgrad.operator.arguments import as_list
from ndgrad.symbol import Symbol

_MOST_SHAPES = 16  # for which a module keeps executors
_NO_DTYPE: Any = None


def described(shapes: Descs | None) -> list[DataDesc]:
    """A bare pair has no dtype, which leaves that to the graph."""
    return [
        x if isinstance(x, DataDesc) else DataDesc(x[0], tuple(x[1]), _NO_DTYPE)
        for x in shapes or ()
    ]


def _with_shapes(descs: Sequence[DataDesc], arrays: Sequence[Any]) -> list[DataDesc]:
    if len(arrays) != len(descs):
        raise ValueError(f"the batch has {len(arrays)} arrays for {[x.name for x in descs]}")
    pairs = zip(descs, arrays, strict=True)
    return [DataDesc(desc.name, x.shape, desc.dtype, desc.layout) for desc, x in pairs]


def _for_each_device(group2ctxs: Groups, count: int) -> list[Mapping[str, Context] | None]:
    if not isinstance(group2ctxs, Mapping):
        return [None] * count if group2ctxs is None else list(group2ctxs)
    lists = {key: as_list(each) for key, each in group2ctxs.items()}
    if any(len(each) not in (1, count) for each in lists.values()):
        raise InvalidValueError(f"Module: each group needs one device, or {count}")
    return [{key: each[at % len(each)] for key, each in lists.items()} for at in range(count)]


class Bindings(BaseModule):
    _exec_group: Group
    _groups: dict[object, Group]
    _requests: Mapping[str, str]
    _data_shapes: list[DataDesc]
    _label_shapes: list[DataDesc]

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Log = logging,
        context: Context | Sequence[Context] = CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Groups = None,
        compression_params: object = None,
    ) -> None:
        super().__init__(logger)
        if compression_params:
            raise UnsupportedError("Module: ndgrad does not compress gradients")
        self._symbol, self._context = symbol, as_list(context)
        self._work_load_list = work_load_list or [1] * len(self._context)
        self._group2ctxs = _for_each_device(group2ctxs, len(self._context))
        if {len(self._work_load_list), len(self._group2ctxs)} != {len(self._context)}:
            raise InvalidValueError("Module: work_load_list and group2ctxs need an entry a device")
        self._data_names, self._label_names = list(data_names or ()), list(label_names or ())
        self._state_names = list(state_names or ())
        self._fixed_param_names = list(fixed_param_names or ())
        arguments = symbol.list_arguments()
        for kind in ("data", "label", "state", "fixed_param"):
            if unknown := set(getattr(self, f"_{kind}_names")).difference(arguments):
                problem = f"Module: {kind}_names has {min(unknown)!r}, which the symbol lacks"
                if kind != "label":
                    raise InvalidValueError(f"{problem}; it has {arguments[:10]}")
                warn(problem)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._arg_params: Params = {}
        self._aux_params: Params = {}
        self._synced: dict[str, list[tuple[int, int]]] = {}  # see `Module._stamps`
        self._updating: Updating | None = None
        self._preload_opt_states: Path | None = None
        self._monitors: list[Monitor] = []

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        """The names of the labels."""
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require("data_shapes", "binded")
        return self._data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require("label_shapes", "binded")
        return self._label_shapes or None

    @property
    def output_shapes(self) -> Descs:
        self._require("output_shapes", "binded")
        return self._exec_group.get_output_shapes()

    def _switch(self, data: list[DataDesc], labels: list[DataDesc], lender: Group | None) -> None:
        """Use the executors for these shapes."""
        if sorted(x.name for x in data) != sorted(self._data_names):
            raise ValueError(f"the data are {[x.name for x in data]}, not {self._data_names}")
        key = tuple((x.name, tuple(x.shape), x.dtype, x.layout) for x in (*data, *labels))
        if key not in self._groups:
            symbol = self._symbol
            if not labels and not self.for_training:
                given = *self._data_names, *self._state_names
                symbol = Symbol(without_labels(symbol._graph, given).outputs)
            used = symbol._graph.variables
            inputs = [*data, *(x for x in labels if x.name in used)]
            params = [
                name for name in self._param_names if name in used and name not in dict(labels)
            ]
            devices = self._context, self._work_load_list, self._group2ctxs
            group = Group(symbol, *devices, inputs, params, self._requests, lender)
            for monitor in self._monitors:
                for executor in group.execs:
                    monitor.install(executor)
            if len(self._groups) >= _MOST_SHAPES:
                del self._groups[next(iter(self._groups))]
            self._groups[key] = group
        self._exec_group, self._data_shapes, self._label_shapes = self._groups[key], data, labels

    def reshape(self, data_shapes: Descs, label_shapes: Descs | None = None) -> None:
        """Prepare for batches of other shapes, with the same parameters.

        `forward` does this by itself when a batch's shapes change.

        Args:
            data_shapes: A `DataDesc` or a pair `(name, shape)` for each input, as an iterator's
                `provide_data` has them.
            label_shapes: The same for the labels, or None if there are none.
        """
        self._require("reshape", "binded")
        last = self._exec_group
        with naming("Module.reshape"):
            self._switch(described(data_shapes), described(label_shapes), last)
        last.release()
        for old, new in zip(
            *(x.arrays(self._state_names) for x in (last, self._exec_group)), strict=True
        ):
            for source, target in zip(old, new, strict=True):
                if source.shape == target.shape:
                    source.copyto(target)

    def _fit_shapes(self, data: Sequence[Any], labels: Sequence[Any]) -> None:
        descs, arrays = (*self._data_shapes, *self._label_shapes), (*data, *labels)
        if len(data) != len(self._data_shapes) or any(
            x.shape != desc.shape for desc, x in zip(descs, arrays, strict=False)
        ):
            shapes = _with_shapes(self._data_shapes, data)
            if labels and self._label_shapes:
                self.reshape(shapes, _with_shapes(self._label_shapes, labels))
            else:
                self.reshape(shapes, self._labels_for(shapes[0]))

    def _labels_for(self, data: DataDesc) -> list[DataDesc]:
        """The shapes of the labels that a batch leaves out."""
        size = data.shape[batch_axis(data)]
        return [
            DataDesc(x.name, resized(x.shape, batch_axis(x), size), x.dtype, x.layout)
            for x in self._label_shapes
        ]
