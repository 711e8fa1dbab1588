"""The step of `lazy_update="exact"`: a lazy one, on rows that have been caught up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ndgrad.core.array import Array
from ndgrad.core.capture import replayed
from ndgrad.core.critical import critical_section
from ndgrad.core.dtypes import FLOAT16
from ndgrad.core.errors import naming
from ndgrad.core.storage import convert
from ndgrad.operator.dispatch import Params
from ndgrad.operator.updates.backlog import Backlog, as_it_stands, backlog_of
from ndgrad.operator.updates.history import history_for

if TYPE_CHECKING:
    from ndgrad.operator.updates.update_operator import UpdateOperator


@replayed
def exact_step(update: UpdateOperator, inputs: Sequence[Array | None], settings: Params) -> None:
    """Leave the inputs of an update operator as its standard step would, once they are read."""
    operator, (weight, grad, master, *states) = update.in_place, inputs
    update.check(inputs, (False, *settings), None)
    assert weight is not None and grad is not None
    order = (weight, *states) if master is None else (master, *states, weight)
    arrays = [x for x in order if x is not None]
    if grad.stype == "default" or not weight.size or any(x.stype != "default" for x in arrays):
        operator(*inputs, params=(False, *settings))
        return
    formula, numbers = update.formula_for(weight._spec, (False, *settings)) or (None, ())
    backlog = backlog_of(weight)
    with naming(operator.name):
        if arrays[0]._spec.dtype == FLOAT16:
            raise ValueError(
                "lazy_update='exact' cannot repeat the rounding of float16 at each skipped step; "
                "pass multi_precision=True"
            )
        if not (backlog and backlog.is_of(arrays) and backlog.history.takes(formula, numbers)):
            backlog, history = None, history_for(formula, numbers, weight.size)
    run = weight._ctx._backend.run
    rows = run(convert, grad._data, "row_sparse").indices
    with critical_section():
        if backlog is None:
            operator(*inputs, params=("exact", *settings))  # reading them ends any earlier lag
            backlog = Backlog(arrays, master is not None, history)
        else:
            run(backlog.catch_up, rows)
            views = [None if x is None else as_it_stands(x) for x in inputs]
            operator(*views, params=("exact", *settings))
        backlog.add_step(numbers, rows)
