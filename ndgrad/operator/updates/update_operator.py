"""Making an operator of an update rule: checks, storage types, float32 masters and `out=`."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import CLASSES, Array, wrap
from ndgrad.core.backend import Xp, quiet_context
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import FLOAT16, FLOAT32
from ndgrad.core.errors import INPUT_ERRORS, naming
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, convert
from ndgrad.core.tape import mode
from ndgrad.operator.arguments import as_float
from ndgrad.operator.backward import record_call
from ndgrad.operator.conversion import identity
from ndgrad.operator.dispatch import check_out
from ndgrad.operator.observation import observers
from ndgrad.operator.registry import register
from ndgrad.operator.routes import Kernel
from ndgrad.operator.updates.step import Step, align

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

_SETTINGS = ("rescale_grad", "clip_gradient", "lr", "wd")


class UpdateOperator:
    """An operator that updates its inputs in place by `take(xp, step, *constants)`.

    Its inputs are the weight, the gradient, a float32 master of the weight or None, and the
    states. Its parameters are `lazy, rescale_grad, clip_gradient, lr, wd, *constants`.
    """

    def __init__(self, take: Kernel, states: Sequence[str], per_row: bool, fills: bool) -> None:
        self.name, self.states = f"{take.__name__}_update", states
        self._take, self._per_row, self._fills = take, per_row, fills
        self._numbers = (*_SETTINGS, *list(inspect.signature(take).parameters)[2:])
        written = (0, *range(2, 3 + len(states)))
        self.operator = register(
            self.name, dtypes="any", optional=(2,), mutates=written, variadic=True
        )(self._kernel)
        self.operator.check(self._check)
        for weight, grad in ("default", "sparse"), ("row_sparse", "any"):
            route = self.operator.route(
                weight, grad, "any", ..., gives=weight, when=no_state_is_csr
            )
            route(self._kernel)

    def __call__(self, inputs: Sequence[Any], params: Sequence[Any], out: Any) -> NDArray:
        """Update the states in place, and return the new weight: in `out`, if that is given."""
        weight = inputs[0]
        if out is weight or not isinstance(weight, Array):
            return self.operator(*inputs, params=params)
        if out is not None:
            with naming(self.name):
                check_out(out, weight._data.shape, weight._data.dtype, weight._ctx)
        copy = wrap(weight._ctx._backend.run(lambda xp: weight._data.copy()), weight._ctx)
        self.operator(copy, *inputs[1:], params=params)
        if mode.recording:  # so that asking for a gradient raises, and does not give zeros
            record_call(
                self.operator.gradient, inputs[:2], (weight._data, inputs[1]._data), (), copy
            )
        return copy if out is None else identity(copy, out=out)

    def in_place(self, inputs: Sequence[Any], params: Sequence[Any]) -> None:
        """Update the weight and the states. Plain host arrays skip most of the dispatcher."""
        dense, storages = CLASSES["default"], []
        for array in inputs:
            if type(array) is dense and array._ctx is CPU and array._data.flags.writeable:
                storages.append(array._data)
            elif array is None and len(storages) == 2:
                storages.append(None)
            else:
                break
        if len(storages) < len(inputs) or observers or mode.recording:
            self.operator(*inputs, params=params)
            return
        try:
            params = self._check(storages, *params)
            self.operator._begin_mutation(inputs)
            quiet_context().run(self._kernel, np, storages, *params)
        except INPUT_ERRORS as error:
            raise self.operator._reworded(error, inputs) from error

    def _check(self, inputs: Sequence[Storage], lazy: Any, *numbers: Any) -> tuple[Any, ...]:
        weight, grad, master, *states = inputs
        shape, dtype = weight.shape, weight.dtype
        if dtype.kind != "f":
            raise TypeError(f"the weight needs a floating-point dtype, not {dtype}")
        if master is not None:
            _check_like("weight32", master, shape, FLOAT32)
            dtype = FLOAT32
        if grad.shape != shape or grad.dtype is not dtype:
            _check_like("the gradient", grad, shape, weight.dtype)
        if dtype == FLOAT16 and states and states[0].dtype == FLOAT32:
            dtype = FLOAT32
        if self._per_row:
            shape = (shape[0], 1)[: states[0].ndim]
        for position, state in enumerate(states):
            if state.shape != shape or state.dtype is not dtype:
                _check_like(self.states[position], state, shape, dtype)
        if states and len({id(weight), id(master), *map(id, states)}) < 2 + len(states):
            raise ValueError("the weight and each state must be separate arrays")
        for number in numbers:
            if type(number) is not float:
                numbers = tuple(map(as_float, numbers, self._numbers))
                break
        return bool(lazy), numbers[0], as_bound(numbers[1]), *numbers[2:]

    def _kernel(self, xp: Xp, inputs: Sequence[Storage], lazy: bool, *numbers: float) -> None:
        weight, grad, master, *states = inputs
        arrays = [weight, *states] if master is None else [master, *states, weight]
        slots = None
        if isinstance(grad, Sparse):
            grad = convert(xp, grad, "row_sparse")
            grad, slots = grad.data, grad.indices
            if lazy and numbers[3]:
                _explain_lazy_decay()
        if slots is not None or type(weight) is RowSparse:
            # A row of zeros with zero states stays so, unless the rule `fills` it.
            if self._fills and not lazy:
                align(xp, arrays, None)
            slots = align(xp, arrays, slots)
            arrays = [x.data if type(x) is RowSparse else x for x in arrays]
        if master is not None:
            grad, weight = grad.astype(FLOAT32, copy=False), arrays.pop()
        step = Step(arrays, grad, slots, lazy, numbers[:4])
        self._take(xp, step, *numbers[4:])
        if master is not None:
            rows = slots if step.lazy else ...
            weight[rows] = step.weight[rows]


def update_operator(
    *states: str, per_row: bool = False, fills: bool = False
) -> Callable[[Kernel], UpdateOperator]:
    """Make the operator `<name>_update` of a function `<name>(xp, step, *constants)`.

    Args:
        states: The names of the arrays that it keeps beside the weight.
        per_row: A state has one entry for each row, not one for each entry.
        fills: It changes a weight of zero that has no gradient.
    """
    return lambda take: UpdateOperator(take, states, per_row, fills)


def no_state_is_csr(inputs: Sequence[Storage], *params: Any) -> bool:
    return Csr not in map(type, inputs[2:])


def as_bound(limit: float) -> float:
    """A negative limit stands for none."""
    return limit if limit >= 0 else math.inf


def _check_like(name: str, array: Storage, shape: tuple[int, ...], dtype: Any) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the weight calls for {shape}")
    if array.dtype != dtype:
        raise TypeError(f"{name} has dtype {array.dtype}, but the weight calls for {dtype}")


@functools.cache
def _explain_lazy_decay() -> None:
    import logging

    logging.getLogger("ndgrad").warning(
        "A lazy update decays only the rows that are in the gradient, so it differs from the "
        "standard update. Pass lazy_update=False to decay every row at every step."
    )
