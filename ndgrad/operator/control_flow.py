"""Loops and branches on arrays. `mx.sym.contrib` has the same functions for symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndgrad.core.array import Array
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming
from ndgrad.core.nesting import Layout, flatten, regroup
from ndgrad.operator.arguments import as_int
from ndgrad.operator.shape.joining import stack
from ndgrad.operator.shape.like import zeros_like

__all__ = ["cond", "foreach", "while_loop"]


def _arrays(caller: str, what: str, nested: object) -> tuple[list[Any], Layout]:
    arrays, layout = flatten(nested)
    if not all(isinstance(x, Array) for x in arrays):
        raise InvalidTypeError(f"{caller}: {what} must be an NDArray or nested lists of them")
    return arrays, layout


def _stacked(caller: str, steps: Sequence[object], length: int) -> Any:
    """The outputs of all steps along a new first axis, which zeros fill up to `length`."""
    flat = [_arrays(caller, "a step's output", step) for step in steps]
    if not flat:
        return []
    if any(layout != flat[0][1] for _, layout in flat):
        raise InvalidValueError(f"{caller}: the steps give different numbers of outputs")
    with naming(caller):
        columns = zip(*(arrays for arrays, _ in flat), strict=True)
        missing = length - len(steps)
        padded = ([*xs, *[zeros_like(xs[0])] * missing] if missing else xs for xs in columns)
        return regroup([stack(*xs) for xs in padded], flat[0][1])


def foreach(
    body: Callable[[Any, Any], tuple[Any, Any]],
    data: Any,
    init_states: Any,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Run `output, states = body(data[i], states)` along the first axis of `data`.

    `data`, the states and the output are each an array or nested lists of arrays. It gives the
    outputs, stacked along a new first axis, and the last states.

    >>> add = lambda row, total: (total + row, total + row)
    >>> sums, _ = foreach(add, mx.nd.array([[1], [2], [3]]), mx.nd.zeros(1))
    >>> sums.asnumpy().ravel()
    array([1., 3., 6.], dtype=float32)
    """
    arrays, layout = _arrays("foreach", "data", data)
    _arrays("foreach", "init_states", init_states)
    if len(lengths := {x.shape[0] for x in arrays}) != 1:
        raise InvalidValueError(f"foreach: data needs arrays of one length, not {sorted(lengths)}")
    steps, states = [], init_states
    for step in range(lengths.pop()):
        output, states = body(regroup([x[step] for x in arrays], layout), states)
        steps.append(output)
    return _stacked("foreach", steps, len(steps)), states


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., tuple[Any, Any]],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Run `output, loop_vars = func(*loop_vars)` while `cond(*loop_vars)`, up to `max_iterations`.

    It gives the outputs and the last `loop_vars`. The outputs are stacked along a new first axis of
    size `max_iterations`, with zeros for the steps not taken; they are `[]` if none was.
    """
    with naming("while_loop"):
        limit = as_int(max_iterations, "max_iterations", least=0)
    is_list = isinstance(loop_vars, (list, tuple))
    current = list(loop_vars) if is_list else [loop_vars]
    if not _arrays("while_loop", "loop_vars", current)[0]:
        raise InvalidValueError("while_loop: loop_vars is empty")
    steps: list[object] = []
    while len(steps) < limit and cond(*current):
        output, new = func(*current)
        steps.append([] if output is None else output)
        is_list = isinstance(new, (list, tuple))
        if len(new := list(new) if is_list else [new]) != len(current):
            raise InvalidValueError(f"while_loop: func gave {len(new)} of {len(current)} loop_vars")
        current = new
    return _stacked("while_loop", steps, limit), current if is_list else current[0]


def cond(
    pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str | None = None
) -> Any:
    """`then_func()` if the one entry of `pred` is not zero, and otherwise `else_func()`."""
    return then_func() if pred else else_func()
