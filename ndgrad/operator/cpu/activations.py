"""Activations and their gradients, each in one pass over memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import (
    COMPILED_DTYPES,
    destination,
    helper,
    ordered_kernel,
)
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.functions import exp32

_ZERO, _ONE = np.float32(0), np.float32(1)  # these widen with a float64 array, and only then
_RUN = 1 << 10  # ranges start at multiples of this, so that threads do not move a loop's remainder


@helper
def _part(x: Any, start: int, stop: int) -> Any:
    return x[start * _RUN : stop * _RUN]


@ordered_kernel
def _relu(start: int, stop: int, y: Any, x: Any) -> None:
    y, x = _part(y, start, stop), _part(x, start, stop)
    for i in range(len(y)):
        y[i] = _ZERO if x[i] <= _ZERO else x[i]


@ordered_kernel
def _relu_gradient(start: int, stop: int, dx: Any, dy: Any, y: Any) -> None:
    dx, dy, y = _part(dx, start, stop), _part(dy, start, stop), _part(y, start, stop)
    for i in range(len(dx)):
        dx[i] = dy[i] * (_ONE if y[i] > _ZERO else y[i])


@ordered_kernel
def _sigmoid(start: int, stop: int, y: Any, x: Any) -> None:
    y, x = _part(y, start, stop), _part(x, start, stop)
    for i in range(len(y)):
        y[i] = _ONE / (_ONE + exp32(-x[i]))


@ordered_kernel
def _sigmoid_gradient(start: int, stop: int, dx: Any, dy: Any, y: Any) -> None:
    dx, dy, y = _part(dx, start, stop), _part(dy, start, stop), _part(y, start, stop)
    for i in range(len(dx)):
        dx[i] = dy[i] * y[i] * (_ONE - y[i])


@ordered_kernel
def _tanh_gradient(start: int, stop: int, dx: Any, dy: Any, y: Any) -> None:
    dx, dy, y = _part(dx, start, stop), _part(dy, start, stop), _part(y, start, stop)
    for i in range(len(dx)):
        dx[i] = dy[i] * (_ONE - y[i] * y[i])


def _run(loop: Callable[..., None], out: Buffer | None, *operands: Buffer) -> Any:
    first = operands[0]
    if first.dtype not in COMPILED_DTYPES or any(
        x.shape != first.shape or x.dtype != first.dtype for x in operands
    ):
        return NotImplemented
    result = destination(out, first)
    vectors = [x.reshape(-1) for x in (result, *operands)]
    parallel_for(loop, -(-first.size // _RUN), first.size * len(vectors), *vectors)
    return result


def relu(xp: Xp, x: Buffer, out: Buffer | None) -> Any:
    return _run(_relu, out, x)


def relu_gradient(xp: Xp, dy: Buffer, y: Buffer, out: Buffer | None) -> Any:
    return _run(_relu_gradient, out, dy, y)


def sigmoid(xp: Xp, x: Buffer, out: Buffer | None) -> Any:
    return _run(_sigmoid, out, x) if x.dtype == np.float32 else NotImplemented


def sigmoid_gradient(xp: Xp, dy: Buffer, y: Buffer, out: Buffer | None) -> Any:
    return _run(_sigmoid_gradient, out, dy, y)


def tanh_gradient(xp: Xp, dy: Buffer, y: Buffer, out: Buffer | None) -> Any:
    return _run(_tanh_gradient, out, dy, y)
