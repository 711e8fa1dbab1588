"""Making an operator of an update rule: checks, storage types, float32 masters and `out=`."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from ndgrad.core.array import A, Array, wrap
from ndgrad.core.backend import Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, DType
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import RowSparse, Sparse, convert
from ndgrad.core.tape import mode
from ndgrad.operator.arguments import as_float
from ndgrad.operator.backward import record_call
from ndgrad.operator.builtin import Builtin, Composite, like_input
from ndgrad.operator.conversion import identity
from ndgrad.operator.dispatch import ForwardCall, Params
from ndgrad.operator.results import check_targets
from ndgrad.operator.routes import Kernel
from ndgrad.operator.updates.exact import exact_step
from ndgrad.operator.updates.step import Laziness, Step, align

Applied = tuple[Kernel, tuple[float, ...]]  # a formula, and the numbers that it takes

_SETTINGS = ("rescale_grad", "clip_gradient", "lr", "wd")


class _DryStep:
    """Stands for a `Step`, to learn the formulas that a rule applies."""

    __slots__ = ("applied", "clip", "dtype", "lr", "rescale", "wd")

    def __init__(self, dtype: DType, settings: Sequence[float]) -> None:
        self.dtype, (self.rescale, self.clip, self.lr, self.wd) = dtype, settings
        self.applied: list[Applied] = []

    def apply(self, xp: object, formula: Kernel, *constants: float) -> None:
        self.applied.append((formula, (self.rescale, self.clip, self.lr, self.wd, *constants)))


class UpdateOperator:
    """The operators that update their inputs by `take(xp, step, *constants)`.

    The inputs are the weight, the gradient, a float32 master of the weight or None, and the
    states. The parameters are `lazy, rescale_grad, clip_gradient, lr, wd, *constants`.
    """

    def __init__(self, take: Kernel, states: Sequence[str], per_row: bool, fills: bool) -> None:
        self.name, self.states = f"{take.__name__}_update", states
        self._take, self._per_row, self._fills = take, per_row, fills
        self._numbers = (*_SETTINGS, *list(inspect.signature(take).parameters)[2:])
        names, written = ("lazy_update", *self._numbers), range(2, 3 + len(states))
        self.in_place = Builtin(
            self.name,
            self._kernel,
            like_input,
            dtypes="any",
            optional=(2,),
            mutates=(0, *written),
            variadic=True,
            attributes=names,
        )
        self.in_place.check(self._check)
        self.in_place.check_numbers(self._check_numbers)
        for weight, grad in ("default", "sparse"), ("row_sparse", "any"):
            self.in_place.route(weight, grad, "not_csr", ..., gives=weight)(self._kernel)
        self._on_copy = Composite(
            self.name,
            self._update_copy,
            like_input,
            True,
            variant="copy",
            mutates=written,
            variadic=True,
            attributes=names,
        )

    def __call__(self, inputs: Sequence[Array[A] | None], params: Params, out: A | None) -> A:
        """Update the states in place, and return the new weight: in `out`, if that is given."""
        in_place = out is inputs[0] or not isinstance(inputs[0], Array)
        if params[0] == "exact":
            if in_place:
                exact_step(self, inputs, params[1:])
                return out  # type: ignore[return-value]
            params = False, *params[1:]
        if in_place:
            return self.in_place(*inputs, params=params)
        return self._on_copy(*inputs, params=params, out=out)

    def check(self, inputs: Sequence[Array | None], params: Params, out: Array | None) -> None:
        """Raise if a call would be refused for its arguments, and change nothing."""
        plan = ForwardCall(self.in_place, inputs, params, None, None).plan
        if out is not None and out is not inputs[0]:
            with naming(self.name):
                check_targets(out, plan.results or (), plan.ctx)

    def formula_for(self, weight: Shaped, params: Params) -> Applied | None:
        """The one formula that a call would apply, and its numbers. None if it does otherwise."""
        try:
            _, *numbers = self._check_numbers(weight, *params)
            step = _DryStep(weight.dtype, numbers[:4])  # type: ignore[arg-type]
            self._take(None, step, *numbers[4:])
        except (AttributeError, TypeError, ValueError):  # it reads arrays, or will be refused
            return None
        return step.applied[0] if len(step.applied) == 1 else None

    def _update_copy(
        self, inputs: Sequence[Any], *params: object, out: Array | None = None
    ) -> Array:
        weight = inputs[0]
        if out is not None:
            with naming(self.name):
                check_targets(out, [weight._spec], weight._ctx)
        copy: Array = wrap(
            weight._ctx._backend.run(lambda xp: weight._data.copy()), weight._ctx, like=weight
        )
        self.in_place(copy, *inputs[1:], params=params)
        if mode.recording:  # so that asking for a gradient raises, and does not give zeros
            record_call(self.in_place.gradient, inputs[:2], (), (), copy)
        return copy if out is None else identity(copy, out=out)

    def _check(self, inputs: Sequence[Shaped]) -> None:
        weight, grad, master, *states = inputs
        shape, dtype = weight.shape, weight.dtype
        if dtype.kind != "f":
            raise TypeError(f"the weight needs a floating-point dtype, not {dtype}")
        if master is not None:
            _check_like("weight32", master, shape, FLOAT32)
            dtype = FLOAT32
        _check_like("the gradient", grad, shape, dtype if grad.dtype == dtype else weight.dtype)
        if dtype == FLOAT16 and states and states[0].dtype == FLOAT32:
            dtype = FLOAT32
        for name, state in zip(self.states, states, strict=True):
            _check_like(name, state, (shape[0], 1)[: state.ndim] if self._per_row else shape, dtype)

    def _check_numbers(self, weight: Shaped, lazy: object, *numbers: Any) -> tuple[object, ...]:
        for number in numbers:
            if type(number) is not float:
                numbers = tuple(map(as_float, numbers, self._numbers))
                break
        rescale, clip, *others = numbers
        return lazy if lazy == "exact" else bool(lazy), rescale, as_bound(clip), *others

    def _kernel(
        self,
        xp: Xp,
        inputs: Sequence[Any],
        lazy: Laziness,
        rescale: float,
        clip: float,
        lr: float,
        wd: float,
        *constants: float,
    ) -> None:
        weight, grad, master, *states = inputs
        if states and len({id(weight), id(master), *map(id, states)}) < 2 + len(states):
            raise ValueError("the weight and each state must be separate arrays")
        arrays = [weight, *states] if master is None else [master, *states, weight]
        slots = None
        if isinstance(grad, Sparse):
            grad, slots = convert(xp, grad, "row_sparse").parts
            if lazy is True and wd:
                _explain_lazy_decay()
        if slots is not None or type(weight) is RowSparse:
            # A row of zeros with zero states stays so, unless the rule `fills` it.
            if self._fills and not lazy:
                align(xp, arrays, None)
            slots = align(xp, arrays, slots)
            arrays = [x.data if type(x) is RowSparse else x for x in arrays]
        if master is not None:
            grad, weight = grad.astype(FLOAT32, copy=False), arrays.pop()
        step = Step(arrays, grad, slots, bool(lazy), (rescale, clip, lr, wd))
        self._take(xp, step, *constants)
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


def as_bound(limit: float) -> float:
    """A negative limit stands for none."""
    return limit if limit >= 0 else math.inf


def _check_like(name: str, array: Shaped, shape: tuple[int, ...], dtype: DType) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the weight calls for {shape}")
    if array.dtype != dtype:
        raise TypeError(f"{name} has dtype {array.dtype}, but the weight calls for {dtype}")


@functools.cache
def _explain_lazy_decay() -> None:
    import logging

    logging.getLogger("ndgrad").warning(
        "A lazy update decays only the rows that are in the gradient, so it differs from the "
        "standard update. Pass lazy_update=False or 'exact' to decay every row at every step."
    )
