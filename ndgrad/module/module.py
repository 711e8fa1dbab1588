"""The module of one symbol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad import autograd
from ndgrad.core.context import CPU
from ndgrad.core.disk import Path
from ndgrad.core.errors import InvalidValueError, MXNetError, naming, warn
from ndgrad.graph.abstract import known_of
from ndgrad.initializer import InitDesc
from ndgrad.io import DataBatch
from ndgrad.kvstore.store import summed
from ndgrad.metric import EvalMetric
from ndgrad.module import checkpoints
from ndgrad.module.bindings import Bindings, described
from ndgrad.module.checkpoints import Params
from ndgrad.module.interface import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIONS,
    Descs,
    Given,
    HeadGradients,
    Init,
    Options,
    RowIds,
    Store,
)
from ndgrad.module.updating import Updating
from ndgrad.monitor import Monitor
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer
from ndgrad.symbol.executor import Requests, check_fits, fill, requests_by_name, stamp, zeros


def _check_values(arrays: Sequence[Params], values: Sequence[Given], allow_missing: bool) -> None:
    """Refuse values for the parameters and the auxiliary states, before any is copied."""
    for own, given in zip(arrays, values, strict=True):
        for name, array in own.items():
            if given is not None and name in given:
                check_fits(name, array, given[name])
            elif given is not None and not allow_missing:
                raise ValueError(f"there is no value for {name}")


class Module(Bindings):
    """Trains or runs a symbol, on one device or several.

    Every argument of the symbol that is not named as data, label or state is a parameter.

    Args:
        symbol: The computation. For training, its outputs are usually loss layers.
        data_names: The variables that a batch's data fill.
        label_names: The variables that a batch's labels fill, or None.
        logger: The `logging.Logger` for progress and warnings. By default it is the root logger.
        context: The device, or a list of devices among which each batch is divided.
        work_load_list: Each device's relative share of a batch. By default they are equal.
        fixed_param_names: The parameters that are not trained.
        state_names: Variables that are neither inputs nor parameters, such as an RNN's first
            states. `set_states` fills them.
        group2ctxs: For model parallelism, the device for each value of the attribute "ctx_group": a
            dict of devices or of lists of them, or a list with a dict for each entry of `context`.
        compression_params: Must be None or empty: gradients are not compressed.

    Examples:
        >>> net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
        >>> module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
        >>> batches = mx.io.NDArrayIter(mx.nd.eye(2), mx.nd.array([1, 0]), batch_size=2)
        >>> module.fit(batches, num_epoch=5, optimizer_params={"learning_rate": 1})
        >>> module.score(batches, "acc")
        [('accuracy', 1.0)]
    """

    @staticmethod
    def load(prefix: str, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Module:
        """Make a module from a checkpoint. It has the values, but has yet to be bound.

        Args:
            prefix: The path of the files, up to the dash.
            epoch: The number in the name of the `.params` file, which is written with four digits.
            load_optimizer_states: Have `init_optimizer` also load `PREFIX-EPOCH.states`.
            **kwargs: The other arguments of `Module`, such as `data_names` and `context`.
        """
        symbol, arg_params, aux_params = checkpoints.load_checkpoint(prefix, epoch)
        with naming(f"Module.load: {prefix}-symbol.json"):
            module = Module(symbol, **kwargs)
        module._adopt(arg_params, aux_params)
        if load_optimizer_states:
            module._preload_opt_states = f"{prefix}-{epoch:04d}.states"
        return module

    def _adopt(self, arg_params: Params, aux_params: Params) -> None:
        """Hold these values until `bind` has made the arrays for them."""
        self._arg_params, self._aux_params, self.params_initialized = arg_params, aux_params, True

    def save_checkpoint(
        self,
        prefix: str,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Write the symbol to `PREFIX-symbol.json`, and the values to `PREFIX-EPOCH.params`.

        Args:
            prefix: The path of the files, up to the dash.
            epoch: The number in the name of the `.params` file, which is written with four digits.
            save_optimizer_states: Also write the optimizer's state, to `PREFIX-EPOCH.states`.
            remove_amp_cast: Leave out the casts that mixed precision has put in the graph.
        """
        if save_optimizer_states:
            self._ready("save_checkpoint")  # before any file changes
        checkpoints.save_checkpoint(
            prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast
        )
        if save_optimizer_states:
            self.save_optimizer_states(f"{prefix}-{epoch:04d}.states")

    def bind(
        self,
        data_shapes: Descs,
        label_shapes: Descs | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: Requests = "write",
    ) -> None:
        if self._is_repeated("bind", "binded", force_rebind):
            return
        if self.binded and self.params_initialized:
            self.get_params()
        with naming("Module.bind"):
            if shared_module is not None:
                self._check_lender(shared_module)
            self._requests = self._gradient_requests(grad_req, for_training, inputs_need_grad)
            self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
            self.binded, self._grad_req, self._groups = False, grad_req, {}
            lender = shared_module._exec_group if shared_module else None
            self._switch(described(data_shapes), described(label_shapes), lender)
            if shared_module is None:
                return self._allocate_params()
        self._adopt(shared_module._arg_params, shared_module._aux_params)
        self.binded = True
        if shared_module.optimizer_initialized:
            self.borrow_optimizer(shared_module)

    def _check_lender(self, lender: Module) -> None:
        lender._require("bind")
        for name in (*self._param_names, *self._aux_names):
            if name not in lender._symbol._graph.variables and not name.endswith("label"):
                raise ValueError(f"the shared module, or the default bucket, lacks {name!r}")

    def _gradient_requests(
        self, grad_req: Requests, for_training: bool, inputs_need_grad: bool
    ) -> dict[str, str]:
        if inputs_need_grad and not for_training:
            raise ValueError("inputs_need_grad needs for_training")
        names = self._symbol.list_arguments()
        if isinstance(grad_req, Mapping):
            grad_req = dict.fromkeys(names, "write") | dict(grad_req)
        requests = requests_by_name(grad_req, names)
        trained = {*self._param_names, *self._data_names * inputs_need_grad}
        trained.difference_update(self._fixed_param_names)
        return {name: requests[name] for name in trained if for_training}

    def _allocate_params(self) -> None:
        """Finish binding. If the values that it holds do not fit, it stays unbound with them."""
        group, held = self._exec_group, (self._arg_params, self._aux_params)
        own = [
            {name: zeros(known_of(group.execs[0]._arrays[name]), CPU) for name in names}
            for names in (group.param_names, group.aux_names)
        ]
        if self.params_initialized:
            _check_values(own, held, allow_missing=True)
            lacking = [x for a, b in zip(own, held, strict=True) for x in a.keys() - b.keys()]
            if lacking := sorted(name for name in lacking if not name.endswith("label")):
                warn(f"Module.bind: the checkpoint lacks {', '.join(lacking[:10])}")
        (self._arg_params, self._aux_params), self.binded = own, True
        if self.params_initialized:
            self.init_params(None, *held, allow_missing=True, force_init=True)

    @autograd.pause()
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
        if self._is_repeated("init_params", "params_initialized", force_init):
            return
        arrays, values = (self._arg_params, self._aux_params), (arg_params, aux_params)
        with naming("init_params"):
            _check_values(arrays, values, allow_missing)
        attributes, group = self._symbol.attr_dict(), self._exec_group
        for own, given in zip(arrays, values, strict=True):
            for name, array in sorted(own.items()):
                if given is not None and name in given:
                    fill(name, array, given[name])
                elif initializer is not None:
                    initializer(InitDesc(name, attributes.get(name)), array)
                else:
                    continue
                for executor in group.execs if name in group.symbol._graph.variables else ():
                    array.copyto(executor._arrays[name])
                if self._updating is not None:
                    self._updating.overwrite(name, array)
                self._synced[name] = self._stamps(name, array)
        self.params_initialized = True

    def set_params(
        self,
        arg_params: Given,
        aux_params: Given,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        extra = {*(arg_params or ()), *(aux_params or ())}.difference(self._symbol.list_inputs())
        if extra and allow_missing and not allow_extra:
            raise InvalidValueError(f"set_params: the symbol has no {min(extra)!r}")
        super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    @autograd.pause()
    def get_params(self) -> tuple[Params, Params]:
        if self.binded or not self.params_initialized:  # or else it holds a checkpoint's
            self._require("get_params")
            group = self._exec_group
            for own, names in (
                (self._arg_params, group.param_names),
                (self._aux_params, group.aux_names),
            ):
                for name in names:
                    old, new = self._synced.get(name), self._stamps(name, own[name])
                    # An edit that waits for `set_params` lasts until the devices' values change.
                    if old is None or old[0] == new[0] or old[1:] != new[1:]:
                        self._read(name, own[name])
                        self._synced[name] = self._stamps(name, own[name])
        return self._arg_params, self._aux_params

    _sync_params_from_devices = get_params

    def _stamps(self, name: str, own: NDArray) -> list[tuple[int, int]]:
        """Of the module's own copy of a parameter, and then of the devices'."""
        executors = (x for x in self._exec_group.execs if name in x._arrays)
        return [stamp(own), *(stamp(executor._arrays[name]) for executor in executors)]

    def _read(self, name: str, target: NDArray) -> None:
        """Devices that no store keeps alike give their mean."""
        (arrays,), updating = self._exec_group.arrays([name]), self._updating
        if updating is not None and updating.read(name, target):
            return
        are_apart = name in self._aux_params or (updating is not None and updating.store is None)
        is_mean = are_apart and len(arrays) > 1
        (summed(arrays, CPU) / len(arrays) if is_mean else arrays[0]).copyto(target)

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIONS,
        force_init: bool = False,
    ) -> None:
        self._require("init_optimizer")
        if self._is_repeated("init_optimizer", "optimizer_initialized", force_init):
            return
        if self._updating is not None:  # the devices may have only some rows
            self.set_params(*self.get_params())
        with naming("Module.init_optimizer"):
            self._use(Updating(self._exec_group, kvstore, optimizer, optimizer_params))
        if self._preload_opt_states is not None:
            self.load_optimizer_states(self._preload_opt_states)
            self._preload_opt_states = None

    def _use(self, updating: Updating) -> None:
        self._updating, self.optimizer_initialized = updating, True
        # Programs read these.
        self._optimizer, self._kvstore = updating.optimizer, updating.store
        self._update_on_kvstore = updating.is_on_store
        self._updater = next(iter(updating.updaters), None)

    def _ready(self, caller: str) -> Updating:
        self._require(caller, "optimizer_initialized")
        assert self._updating is not None
        return self._updating

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use another module's optimizer and its state, in place of `init_optimizer`.

        Args:
            shared_module: A module that has an optimizer, and all of this one's parameters.
        """
        self._use(shared_module._ready("borrow_optimizer"))

    def save_optimizer_states(self, fname: Path) -> None:
        """Write the optimizer's state, such as its momenta and step counts, to a file.

        Args:
            fname: The path. The file is written whole or not at all.
        """
        self._ready("save_optimizer_states").save(fname)

    def load_optimizer_states(self, fname: Path) -> None:
        """Restore the optimizer's state. Call it after `init_optimizer`.

        Args:
            fname: The path of a file from `save_optimizer_states`. Those that MXNet wrote are
                pickles, which could run code, and are refused.
        """
        self._ready("load_optimizer_states").load(fname)

    def prepare(self, data_batch: DataBatch, sparse_row_id_fn: RowIds = None) -> None:
        self._require("prepare", "binded")
        if sparse_row_id_fn is not None and self._updating is not None:
            with naming("Module.prepare"):
                self._updating.pull_rows(self._exec_group, sparse_row_id_fn(data_batch))

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require("forward")
        with naming("Module.forward"):
            if isinstance(data_batch, list):  # one for each device
                data = list(zip(*(part.data for part in data_batch), strict=True))
                labels = list(zip(*(part.label or () for part in data_batch), strict=True))
            else:
                data, labels = data_batch.data, getattr(data_batch, "label", None) or []
                self._fit_shapes(data, labels)
            group = self._exec_group
            names = [desc.name for desc in (*self._data_shapes, *self._label_shapes)]
            group.load(names, [*data, *labels])
        group.forward(self.for_training if is_train is None else bool(is_train))

    def backward(self, out_grads: HeadGradients = None) -> None:
        if not self.for_training:
            raise MXNetError("Module.backward: bind it with for_training=True")
        self._exec_group.backward(out_grads)

    def update(self) -> None:
        updating = self._ready("update")
        for executor in self._exec_group.execs:
            executor._forget()  # or the tape would have to keep the weights as they were
        updating.step(self._exec_group)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("get_outputs")
        return self._exec_group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        if not self.inputs_need_grad:
            raise MXNetError("Module.get_input_grads: bind it with inputs_need_grad=True")
        group, names = self._exec_group, [desc.name for desc in self._data_shapes]  # as in a batch
        parts, axes = group.gradients(names), [group._axes[name] for name in names]
        return list(map(group.merged, parts, axes)) if merge_multi_context else parts

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("get_states")
        parts = self._exec_group.arrays(self._state_names)
        return (
            [self._exec_group.merged(each, 0) for each in parts] if merge_multi_context else parts
        )

    def set_states(self, states: Sequence[Any] | None = None, value: float | None = None) -> None:
        self._require("set_states")
        with naming("Module.set_states"):
            if (states is None) == (value is None):
                raise ValueError("give either states or value")
            if states is not None:
                if len(states) != len(self._state_names):
                    raise ValueError(f"there are {len(states)} states for {self._state_names}")
                return self._exec_group.load(self._state_names, states)
        for arrays in self._exec_group.arrays(self._state_names):
            for array in arrays:
                array[:] = value

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any], pre_sliced: bool = False
    ) -> None:
        if pre_sliced:
            labels = [self._exec_group.merged(parts, 0) for parts in zip(*labels, strict=True)]
        names = [x.name for x in self._label_shapes] or self._label_names
        names = names or [f"label{number}" for number in range(len(labels or ()))]
        eval_metric.update_dict(
            dict(zip(names, labels or (), strict=False)),
            dict(zip(self._output_names, self.get_outputs(), strict=True)),
        )

    def install_monitor(self, mon: Monitor) -> None:
        self._require("install_monitor", "binded")
        self._monitors.append(mon)
        for group in self._groups.values():
            for executor in group.execs:
                mon.install(executor)
