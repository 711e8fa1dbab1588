"""A symbol that is bound to arrays; also `ndgrad.executor`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.autograd.gradients import GRAD_REQS
from ndgrad.core.array import is_recorded, variable_of
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context
from ndgrad.core.critical import import_late
from ndgrad.core.dtypes import Shape, ShapeLike, as_shape
from ndgrad.core.errors import InvalidValueError, MXNetError, naming
from ndgrad.core.tape import mode
from ndgrad.graph import Inference, Known, infer
from ndgrad.graph.abstract import known_of
from ndgrad.graph.rewrites import is_repeatable
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_list, one_of
from ndgrad.operator.updates.backlog import lag_alike
from ndgrad.symbol.running import monitor, placed, runner
from ndgrad.symbol.structure import Structure

__all__ = ["Executor"]

Arrays: TypeAlias = Mapping[str, NDArray] | Sequence[NDArray]
Requests: TypeAlias = str | Sequence[str] | Mapping[str, str]


def by_name(what: str, given: Any, names: Sequence[str], optional: bool = False) -> dict[str, Any]:
    """The arrays for `names`, from a list in their order, or a dict that may hold more."""
    if isinstance(given, (list, tuple)):
        if len(given) != len(names):
            raise ValueError(f"{what} has {len(given)} arrays for {len(names)} variables")
        given = dict(zip(names, given, strict=True))
    elif not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a list or a dict of NDArrays")
    found = {name: given[name] for name in names if given.get(name) is not None}
    if not optional and (missing := [name for name in names if name not in found]):
        raise ValueError(f"{what} lacks {', '.join(missing[:10])}")
    if wrong := [name for name, array in found.items() if not isinstance(array, NDArray)]:
        raise TypeError(f"{wrong[0]} in {what} must be an NDArray")
    return found


def requests_by_name(grad_req: Requests, names: Sequence[str]) -> dict[str, str]:
    if isinstance(grad_req, Mapping):
        listed = [grad_req.get(name, "null") for name in names]
    else:
        listed = [grad_req] * len(names) if isinstance(grad_req, str) else list(grad_req)
    if len(listed) != len(names):
        raise ValueError(f"grad_req has {len(listed)} entries for {len(names)} arguments")
    for request in listed:
        one_of(request, GRAD_REQS, "grad_req")
    return dict(zip(names, listed, strict=True))


def zeros(known: Known, ctx: Context) -> NDArray:
    if known.shape == ():  # which only `mx.np` has
        return import_late("ndgrad.numpy").zeros((), known.dtype, ctx=ctx)  # type: ignore[no-any-return]
    try:
        return nd.zeros(known.shape or (), ctx, known.dtype, known.stype)
    except MemoryError:  # a file can declare any size
        raise InvalidValueError(f"an array of shape {known.shape} does not fit in memory") from None


def leading_view(array: NDArray, shape: Shape) -> NDArray | None:
    """The start of an array's memory in another shape, if it is dense and large enough."""
    if array.stype != "default" or array.size < math.prod(shape):
        return None
    start: NDArray = array.reshape(-1)[: math.prod(shape)]
    return start.reshape(shape)


def check_fits(name: str, target: NDArray, values: object) -> None:
    """Refuse values that `fill` could not copy."""
    if not isinstance(values, (NDArray, np.ndarray)):
        raise TypeError(f"{name} must be an NDArray or a NumPy array")
    if values.shape != target.shape:
        raise ValueError(f"{name} has shape {target.shape}, not {values.shape}")


def fill(name: str, target: NDArray, values: NDArray | Buffer) -> None:
    """Copy an array or a NumPy array of the same shape into the array of a variable."""
    if isinstance(values, NDArray) and values._spec is target._spec:  # as most batches are
        nd.identity(values, out=target)
        return
    check_fits(name, target, values)
    source = values if isinstance(values, NDArray) else nd.array(values, dtype=target.dtype)
    source.copyto(target)


def stamp(array: NDArray) -> tuple[int, int]:
    """What differs once an array has been written to, or replaced."""
    return id(array._version), array._version[0]


class Executor:
    """A symbol that is bound to arrays. `Symbol.bind` and `Symbol.simple_bind` make one.

    Write into the arrays of `arg_dict` and `aux_dict` between calls, as in
    `executor.arg_dict["x"][:] = 1`; putting another array in such a dict has no effect. `forward`
    overwrites `outputs`, and `backward` overwrites or adds to `grad_arrays`.

    Args:
        symbol: The computation.
        ctx: The device.
        arrays: An array for each argument and auxiliary state, by name.
        gradients: The arrays for the gradients, by name.
        grad_req: "write", "add" or "null": for all arguments, in a list, or by name.
        group2ctx: The device for each value of the attribute "ctx_group".
    """

    def __init__(
        self,
        symbol: Structure,
        ctx: Context,
        arrays: Mapping[str, NDArray],
        gradients: Mapping[str, NDArray],
        grad_req: Requests,
        group2ctx: Mapping[str, Context] | None = None,
        _inferred: Inference | None = None,
    ) -> None:
        self._symbol, self._ctx, self._group2ctx = symbol, ctx, group2ctx
        graph = symbol._graph
        self._requests = requests_by_name(grad_req, graph.arguments)
        self._arrays: dict[str, NDArray] = {}
        self._gradients: dict[str, NDArray] = {}
        self._inputs: dict[str, NDArray] = {}  # views, so that the caller's arrays are not marked
        self._marked: dict[str, NDArray] = {}
        for name in graph.variables:
            if not group2ctx and arrays[name].context is not ctx:
                raise ValueError(f"{name} is on {arrays[name].context}, not on {ctx}")
            self._attach(name, arrays[name], gradients.get(name))
        inferred = _inferred or infer(graph, {k: known_of(x) for k, x in self._arrays.items()})
        self._expected = [inferred[edge] for edge in graph.outputs]
        self._graph = placed(graph, ctx, group2ctx) if group2ctx else graph
        self._run = runner(self._graph)
        self._results: list[NDArray] = []
        self._recorded: list[NDArray] = []  # the results that are on the tape, for `backward`
        self._outputs: list[NDArray] | None = None
        self._was_training = self._has_new_results = False
        self._is_repeatable = is_repeatable(graph)

    def _attach(self, name: str, array: NDArray, gradient: NDArray | None) -> None:
        """Use this array for a variable from now on."""
        self._arrays[name], self._inputs[name] = array, array.detach()
        request = self._requests.get(name, "null")
        if gradient is not None:
            self._gradients[name] = gradient
            if request != "null" and np.dtype(array.dtype).kind == "f":
                with naming(name):
                    autograd.mark_variables(self._inputs[name], gradient, request)
                self._marked[name] = self._inputs[name]

    @property
    def arg_dict(self) -> dict[str, NDArray]:
        """The arguments' arrays by name."""
        return {name: self._arrays[name] for name in self._requests}

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        """The auxiliary states by name."""
        return {name: self._arrays[name] for name in self._symbol._graph.auxiliary}

    @property
    def grad_dict(self) -> dict[str, NDArray | None]:
        """The arguments' gradient arrays by name, with None for one that has none."""
        return {name: self._gradients.get(name) for name in self._requests}

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        if len(set(names := self._symbol.list_outputs())) != len(names):
            raise InvalidValueError(f"output_dict: the outputs share names: {names}")
        return dict(zip(names, self.outputs, strict=True))

    @property
    def arg_arrays(self) -> list[NDArray]:
        """The arguments' arrays, in the order of `list_arguments`."""
        return list(self.arg_dict.values())

    @property
    def aux_arrays(self) -> list[NDArray]:
        """The auxiliary states, in the order of `list_auxiliary_states`."""
        return list(self.aux_dict.values())

    @property
    def grad_arrays(self) -> list[NDArray | None]:
        """The gradient arrays in the order of `list_arguments`, with None where there is none."""
        return list(self.grad_dict.values())

    @property
    def outputs(self) -> list[NDArray]:
        """The list of outputs. Each `forward` overwrites them, unless their shapes change."""
        if self._outputs is None:
            self._outputs = [result.detach().copy() for result in self._results] or [
                zeros(known if known.has_shape else Known((1,)), self._ctx)
                for known in self._expected
            ]
        elif self._has_new_results:
            for position, result in enumerate(self._results):
                if (output := self._outputs[position])._spec is result._spec:
                    result.detach().copyto(output)
                else:
                    self._outputs[position] = result.detach().copy()
        self._has_new_results = False
        return self._outputs

    def _pass(self, inputs: list[NDArray], record: bool) -> list[NDArray]:
        lag_alike(self._inputs.values(), self._arrays.values())
        outer = mode.recording, mode.training
        mode.recording, mode.training = record and bool(self._marked), self._was_training
        try:
            with self._ctx:
                return self._run(inputs)
        finally:
            mode.recording, mode.training = outer

    def _forward(self, is_train: bool) -> None:
        """Prediction is recorded only if `backward` could not repeat it."""
        self._release()  # before the next pass takes memory
        self._was_training, record = is_train, is_train or not self._is_repeatable
        self._results = self._pass(list(self._inputs.values()), record)
        self._recorded, self._has_new_results = self._results if record else [], True

    def _record_again(self) -> None:
        """Repeat the last pass on copies of the auxiliary states, which it has updated already."""
        states = {name: self._inputs[name].copy() for name in self._symbol._graph.auxiliary}
        self._recorded = self._pass(list((self._inputs | states).values()), record=True)

    def _forget(self) -> None:
        """Free what the last pass keeps for `backward`, but not its results."""
        self._results, self._recorded = [result.detach() for result in self._results], []

    def _release(self) -> None:
        """Free all of the last pass."""
        self._results, self._recorded, self._has_new_results = [], [], False

    @autograd.pause()
    def forward(self, /, is_train: bool = False, **kwargs: NDArray | Buffer) -> list[NDArray]:
        """Run the symbol.

        Args:
            is_train: Whether layers such as dropout and BatchNorm act as in training. The pass then
                also keeps what `backward` needs.
            **kwargs: NDArrays or NumPy arrays to copy first into the arguments of those names. They
                must have the bound shapes.

        Returns:
            The list `outputs`, whose arrays the next call overwrites.
        """
        with naming("forward"):
            if unknown := kwargs.keys() - self._requests.keys():
                raise TypeError(f"there is no argument {min(unknown)!r}")
            for name, values in kwargs.items():
                fill(name, self._arrays[name], values)
        for name, array in self._arrays.items():
            if self._inputs[name]._version is not array._version:  # `set_data` gave it new memory
                self._attach(name, array, self._gradients.get(name))
        self._forward(bool(is_train))
        return self.outputs

    def backward(self, out_grads: NDArray | Arrays | None = None, is_train: bool = True) -> None:
        """Compute the gradients for the last `forward`, into `grad_arrays`.

        After a `forward` without `is_train`, it may have to repeat that pass first.

        Args:
            out_grads: The gradient of each output: an array, a list, or a dict by the outputs'
                names. By default they are ones. Loss layers such as `SoftmaxOutput` need none.
            is_train: Whether the backward pass runs in training mode.
        """
        if not self._results:
            raise MXNetError("backward: call forward first")
        if not self._recorded:
            self._record_again()
        heads, seeds = self._heads(out_grads)
        for view in self._marked.values():
            variable_of(view).fresh = False
        if heads:
            autograd.backward(heads, seeds, retain_graph=True, train_mode=is_train)
        for name, view in self._marked.items():
            if not variable_of(view).fresh and self._requests[name] == "write":
                unreached = self._gradients[name]
                zeros(known_of(unreached), unreached.context).copyto(unreached)

    def _heads(self, out_grads: Any) -> tuple[list[NDArray], list[NDArray | None] | None]:
        """The results from which a gradient flows, and their own gradients."""
        if out_grads is None:
            return [result for result in self._recorded if is_recorded(result)], None
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(name) for name in self._symbol.list_outputs()]
        given = as_list(out_grads)
        if len(given) > len(self._results) or not all(isinstance(x, NDArray | None) for x in given):
            raise InvalidValueError(f"backward: out_grads must be {len(self._results)} NDArrays")
        heads, seeds = [], []
        for result, seed in itertools.zip_longest(self._recorded, given):
            if is_recorded(result):
                heads.append(result)
                seeds.append(None if seed is None else seed.as_in_context(result.context))
        return heads, seeds

    @autograd.pause()
    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arguments and auxiliary states. If one is refused, none changes.

        Args:
            arg_params: Arrays for some or all of the arguments, by name, with the bound shapes.
            aux_params: The same for the auxiliary states.
            allow_extra_params: Skip names that the symbol lacks. Otherwise they are an error.
        """
        pairs = []
        with naming("copy_params_from"):
            for given, own in ((arg_params, self.arg_dict), (aux_params or {}, self.aux_dict)):
                for name, values in given.items():
                    if name in own:
                        check_fits(name, own[name], values)
                        pairs.append((name, own[name], values))
                    elif not allow_extra_params:
                        raise ValueError(f"there is no such variable as {name!r}")
            for pair in pairs:
                fill(*pair)

    def reshape(
        self, /, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: ShapeLike
    ) -> Executor:
        """Make an executor for inputs of other shapes, which shares this one's memory.

        Args:
            partial_shaping: Whether variables that are not in `kwargs` may change shape too.
            allow_up_sizing: Whether an array may grow. It then gets new memory, filled with zeros.
            **kwargs: The new shapes, by name.
        """

        def resized(name: str, array: NDArray) -> NDArray:
            if (shape := inferred[name].shape or array.shape) == array.shape:
                return array
            if name not in kwargs and not partial_shaping:
                raise ValueError(f"the shape of {name} would change; pass partial_shaping=True")
            if (view := leading_view(array, shape)) is not None:
                return view
            if math.prod(shape) > array.size and not allow_up_sizing:
                raise ValueError(f"{name} would grow; pass allow_up_sizing=True")
            return zeros(known_of(array)._replace(shape=shape), array.context)

        with naming("reshape"), autograd.pause():
            if unknown := kwargs.keys() - self._arrays.keys():
                raise ValueError(f"there is no variable {min(unknown)!r}")
            given = {name: known_of(x)._replace(shape=None) for name, x in self._arrays.items()}
            given |= {name: given[name]._replace(shape=as_shape(x)) for name, x in kwargs.items()}
            inferred = infer(self._symbol._graph, given)
            arrays = {name: resized(name, x) for name, x in self._arrays.items()}
            gradients = {name: resized(name, x) for name, x in self._gradients.items()}
            bound = arrays, gradients, self._requests, self._group2ctx
            executor = Executor(self._symbol, self._ctx, *bound)
            for position, (old, new) in enumerate(zip(self.outputs, executor.outputs, strict=True)):
                if (view := leading_view(old, new.shape)) is not None:
                    executor.outputs[position] = view
            return executor

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], object], monitor_all: bool = False
    ) -> None:
        """Have `forward` report each intermediate result. The symbol then runs without fusion.

        Args:
            callback: A function of a name, such as "fc1_output", and an NDArray.
            monitor_all: Also report each operator's inputs, under names such as "fc1_data".
        """
        watcher = monitor(lambda name, _, array: callback(name, array), monitor_all)
        self._run = runner(self._graph, watcher)

    def get_optimized_symbol(self) -> Any:
        """The symbol that was bound. Operators are fused as they run, which does not change it."""
        return self._symbol

    def debug_str(self) -> str:
        """A listing of the variables and operators, with their inputs and attributes."""
        return self._symbol.debug_str()
