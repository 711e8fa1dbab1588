"""Calls that go straight to a ufunc when their arrays are small, dense floats on the host.

There the dispatcher costs more than the arithmetic, and little of it is needed, since a ufunc's
result is new and contiguous. Every other call, and every error, is left to the dispatcher.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ndgrad.core.array import CLASSES, Array
from ndgrad.core.backend import quiet_context
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import FLOAT32, FLOAT64
from ndgrad.core.tape import mode
from ndgrad.operator.backward import record_call
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.elementwise.signatures import UnaryFunction
from ndgrad.operator.kernels.formula import SMALL, Formula
from ndgrad.operator.observation import observers

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

_new = object.__new__


def unary_function(operator: Operator, formula: Formula) -> UnaryFunction:
    """The public function of an operator on one array."""
    call, ufunc = operator.__call__, formula.direct if formula.is_ufunc else None

    def function(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
        dense = CLASSES["default"]
        if type(data) is dense and data._ctx is CPU and out is None and ufunc and not observers:
            x = data._data
            if x.size < SMALL and (x.dtype is FLOAT32 or x.dtype is FLOAT64):
                result = _new(dense)
                result._data, result._ctx = quiet_context().run(ufunc, x), CPU
                result._version, result._source = [0, -1], None
                if data._source is not None and mode.recording:
                    record_call(operator.gradient, (data,), (x,), (), result)
                return result
        return call(data, out=out)

    return function


def binary_method(
    arrays: Operator, with_number: Operator, formula: Formula
) -> Callable[[Any, Any], NDArray]:
    """The method for an operator such as `+`, whose right operand is an array or a number."""
    on_arrays, on_number = arrays.__call__, with_number.__call__
    ufunc = formula.direct if formula.is_ufunc else None

    def method(self: NDArray, other: Any) -> NDArray:
        dense = CLASSES["default"]
        alike = type(other) is dense is type(self) and self._ctx is CPU is other._ctx
        if alike and ufunc and not observers:
            a, b = self._data, other._data
            dtype = a.dtype
            floats = dtype is b.dtype and (dtype is FLOAT32 or dtype is FLOAT64)
            if floats and a.size < SMALL and a.shape == b.shape:
                result = _new(dense)
                result._data, result._ctx = quiet_context().run(ufunc, a, b), CPU
                result._version, result._source = [0, -1], None
                if mode.recording:
                    record_call(arrays.gradient, (self, other), (a, b), (), result)
                return result
        if isinstance(other, Array):
            return on_arrays(self, other)
        return on_number(self, params=(other,))

    return method
