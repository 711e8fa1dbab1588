"""The step of `lazy_update="exact"`: a lazy one, on rows that have been caught up."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Xp
from ndgrad.core.capture import replayed
from ndgrad.core.critical import critical_section
from ndgrad.core.dtypes import FLOAT16
from ndgrad.core.errors import naming
from ndgrad.core.storage import convert
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.dispatch import ForwardCall, Params
from ndgrad.operator.routes import Kernel
from ndgrad.operator.updates.backlog import Backlog, as_it_stands, backlog_of
from ndgrad.operator.updates.history import history_for
from ndgrad.operator.updates.step import Numbers, Step


class _DryStep(Step):
    """A step on no rows, which shows the formula and the numbers of a rule."""

    __slots__ = ("formula", "numbers")

    def __init__(self, states: int, settings: Numbers) -> None:
        nothing = np.zeros((0, 1))
        super().__init__(
            [nothing.copy() for _ in range(1 + states)], nothing, None, False, settings
        )
        self.formula: Kernel | None = None
        self.numbers: Numbers = ()

    def apply(self, xp: Xp, formula: Kernel, *constants: float) -> None:
        self.formula, self.numbers = (
            formula,
            (self.rescale, self.clip, self.lr, self.wd, *constants),
        )


@replayed
def exact_step(
    operator: Builtin, take: Kernel, inputs: Sequence[Array[A] | None], numbers: Params
) -> None:
    """Leave the inputs of an update operator as its standard step would, once they are read."""
    weight, grad, master, *states = inputs
    _, (_, *checked) = ForwardCall(operator, inputs, (False, *numbers), None, None).planned
    arrays = [
        x
        for x in ((weight, *states) if master is None else (master, *states, weight))
        if x is not None
    ]
    assert weight is not None and grad is not None
    if grad.stype == "default" or not weight.size or any(x.stype != "default" for x in arrays):
        operator(*inputs, params=(False, *numbers))
        return
    dry = _DryStep(len(states), checked[:4])
    backlog = backlog_of(weight)
    with naming(operator.name):
        take(np, dry, *checked[4:])
        if arrays[0]._spec.dtype == FLOAT16:
            raise ValueError(
                "lazy_update='exact' cannot repeat the rounding of float16 at each skipped step; "
                "pass multi_precision=True"
            )
        if not (
            backlog and backlog.is_of(arrays) and backlog.history.takes(dry.formula, dry.numbers)
        ):
            backlog, history = None, history_for(dry.formula, dry.numbers, weight.size)
    run = weight._ctx._backend.run
    rows = run(convert, grad._data, "row_sparse").indices
    with critical_section():
        if backlog is None:
            operator(*inputs, params=("exact", *numbers))  # reading them ends any earlier lag
            backlog = Backlog(arrays, master is not None, history)
        else:
            run(backlog.catch_up, rows)
            views = [None if x is None else as_it_stands(x) for x in inputs]
            operator(*views, params=("exact", *numbers))
        backlog.add_step(dry.numbers, rows)
