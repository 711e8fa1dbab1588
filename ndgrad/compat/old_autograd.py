"""`mxnet.contrib.autograd`, the forerunner of `autograd`, in which training means recording."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.autograd import mark_variables
from ndgrad.ndarray import NDArray

__all__ = [
    "TrainingStateScope", "backward", "compute_gradient", "grad", "grad_and_loss", "mark_variables",
    "set_is_training", "test_section", "train_section",
]  # fmt: skip

Loss = TypeVar("Loss", bound=NDArray | Sequence[NDArray])


def set_is_training(is_train: bool) -> bool:
    """Turn both recording and training mode on or off; return whether it was training."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


def TrainingStateScope(enter_state: bool) -> contextlib.AbstractContextManager[None]:
    """A `with` block in which both are on, or both are off."""
    return autograd.record() if enter_state else autograd.pause()


train_section = functools.partial(TrainingStateScope, True)
test_section = functools.partial(TrainingStateScope, False)


def backward(
    outputs: Sequence[NDArray],
    out_grads: Sequence[NDArray] | None = None,
    retain_graph: bool = False,
) -> None:
    """`autograd.backward`."""
    autograd.backward(outputs, out_grads, retain_graph)


compute_gradient = backward


def grad_and_loss(
    func: Callable[..., Loss], argnum: int | Sequence[int] | None = None
) -> Callable[..., tuple[list[NDArray], Loss]]:
    """A function that gives the gradients of `func` by the arguments `argnum`, and its result."""

    @functools.wraps(func)
    def differentiated(*args: NDArray) -> tuple[list[NDArray], Loss]:
        positions = [argnum] if isinstance(argnum, int) else argnum or range(len(args))
        variables = [args[position] for position in positions]
        gradients = [nd.zeros_like(x) for x in variables]
        mark_variables(variables, gradients)
        with autograd.record():
            loss = func(*args)
        autograd.backward(loss)
        return gradients, loss

    return differentiated


def grad(
    func: Callable[..., Loss], argnum: int | Sequence[int] | None = None
) -> Callable[..., list[NDArray]]:
    """`grad_and_loss` without the result."""
    differentiated = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: differentiated(*args)[0])
