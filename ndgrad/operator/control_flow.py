"""Loops and branches on arrays. `mx.sym.contrib` has the same functions for symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from ndgrad.core.array import Array
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming
from ndgrad.core.nesting import Layout, flatten, regroup
from ndgrad.operator.arguments import as_int, as_list
from ndgrad.operator.shape.joining import stack
from ndgrad.operator.shape.like import zeros_like

__all__ = ["cond", "foreach", "while_loop"]

Nested: TypeAlias = "Array | Sequence[Nested]"
States = TypeVar("States")
Output = TypeVar("Output")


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
    body: Callable[[Any, Any], tuple[Output, States]],
    data: Nested,
    init_states: Nested,
    name: str | None = None,
) -> tuple[Output, States]:
    """Run a function on each slice along the first axis, carrying states from step to step.

        states = init_states
        for i in range(len(data)):
            outputs[i], states = body(data[i], states)

    Args:
        body: A function of a slice and the states, which returns an output and the new states. Each
            is an array or nested lists of arrays.
        data: An array, or nested lists of arrays that have the same length on their first axis.
        init_states: The first states: an array, or nested lists of arrays.

    Returns:
        The pair of the outputs, stacked along a new first axis, and the last states.

    Examples:
        >>> add = lambda row, total: (total + row, total + row)
        >>> sums, _ = mx.nd.contrib.foreach(add, mx.nd.array([[1], [2], [3]]), mx.nd.zeros(1))
        >>> sums.asnumpy().ravel()
        array([1., 3., 6.], dtype=float32)
    """
    arrays, layout = _arrays("foreach", "data", data)
    _arrays("foreach", "init_states", init_states)
    if len(lengths := {x.shape[0] for x in arrays}) != 1:
        raise InvalidValueError(f"foreach: data needs arrays of one length, not {sorted(lengths)}")
    steps, states = [], cast(States, init_states)
    for step in range(lengths.pop()):
        output, states = body(regroup([x[step] for x in arrays], layout), states)
        steps.append(output)
    return _stacked("foreach", steps, len(steps)), states


def while_loop(
    cond: Callable[..., Array | bool],
    func: Callable[..., tuple[Output, States]],
    loop_vars: Nested,
    max_iterations: int | None = None,
    name: str | None = None,
) -> tuple[Output, States]:
    """Run a function for as long as a condition holds, up to a given number of steps.

        while steps < max_iterations and cond(*loop_vars):
            outputs[steps], loop_vars = func(*loop_vars)

    Args:
        cond: A function of the loop variables that returns an array of one element. The loop ends
            when that is zero.
        func: A function of the loop variables that returns the step's output and the new loop
            variables. The output is an array, nested lists of arrays, or None.
        loop_vars: The first loop variables: an array, or a list of them.
        max_iterations: The largest number of steps. It is required.

    Returns:
        The pair of the outputs and the last loop variables. The outputs are stacked along a new
        first axis of size `max_iterations`, with zeros for the steps not taken. If no step was
        taken, they are `[]`.

    Examples:
        >>> double = lambda x: (x, 2 * x)
        >>> seen, last = mx.nd.contrib.while_loop(lambda x: x < 3, double, mx.nd.ones(1), 3)
        >>> seen.asnumpy().ravel(), last.asnumpy()
        (array([1., 2., 0.], dtype=float32), array([4.], dtype=float32))
    """
    with naming("while_loop"):
        limit = as_int(max_iterations, "max_iterations", least=0)
    is_list = isinstance(loop_vars, (list, tuple))
    current = as_list(loop_vars)
    if not _arrays("while_loop", "loop_vars", current)[0]:
        raise InvalidValueError("while_loop: loop_vars is empty")
    steps: list[object] = []
    while len(steps) < limit and cond(*current):
        output, new = func(*current)
        steps.append([] if output is None else output)
        is_list = isinstance(new, (list, tuple))
        count, current = len(current), as_list(new)
        if len(current) != count:
            raise InvalidValueError(f"while_loop: func gave {len(current)} of {count} loop_vars")
    return _stacked("while_loop", steps, limit), cast(States, current if is_list else current[0])


def cond(
    pred: Array | bool,
    then_func: Callable[[], Output],
    else_func: Callable[[], Output],
    name: str | None = None,
) -> Output:
    """Call one of two functions, according to a condition, and return its result.

    Args:
        pred: An array of one element.
        then_func: The function to call, without arguments, if `pred` is not zero.
        else_func: The function to call if it is zero.
    """
    return then_func() if pred else else_func()
