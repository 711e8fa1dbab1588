"""The calls that skip the dispatcher, because it would cost more than their work.

They are ufuncs on small arrays, and views by integers and slices. Each is taken only while there is
no hook, and leaves every other case, and every error, to its operator.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ndgrad.core.array import A, Array, wrap
from ndgrad.core.backend import Buffer, quiet_context
from ndgrad.core.storage import Storage
from ndgrad.core.tape import mode
from ndgrad.operator.backward import record_call
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.hooks import hooks

Ufunc = Callable[..., Buffer] | None

_new: Callable[[type], Any] = object.__new__
_boxed = np.asarray  # a ufunc gives a scalar in place of an array with no axes
_BASIC, _NUMBERS = frozenset({int, slice}), frozenset({int, float})


def unary(operator: Operator, ufunc: Ufunc) -> Callable[..., Any]:
    """The public function of an operator on one array."""
    call = operator._call

    def function(data: Array[A], out: A | None = None, name: str | None = None) -> A:
        if ufunc and out is None and not hooks and isinstance(data, Array) and data._spec.is_small:
            x, spec = data._data, data._spec
            result: A = _new(data._result_class)
            y = quiet_context().run(ufunc, x)
            result._data, result._ctx, result._spec = y if spec.ndim else _boxed(y), spec.ctx, spec
            result._version, result._source = [0, -1], None
            if data._source is not None and mode.recording:
                record_call(operator.gradient, (data,), (x,), (), result)
            return result
        return call((data,), (), out)  # type: ignore[no-any-return]

    return function


def binary(
    arrays: Operator, with_number: Operator, ufunc: Ufunc, *instead: Callable[..., Any]
) -> Callable[[Any, Any], Any]:
    """The method for an operator such as `+`, whose right operand is an array or a number.

    The other cases go to the two operators, or to the two functions that are given `instead`.
    """
    on_arrays, on_number = instead or (arrays._call, with_number._call)

    def method(self: Array, other: Any) -> Any:
        spec = self._spec
        if isinstance(other, Array):
            alike = spec is other._spec and type(self) is type(other)
            if not (alike and ufunc and spec.is_small) or hooks:
                return on_arrays((self, other), (), None)
            b: Storage | float = other._data
        elif (
            type(other) in _NUMBERS and ufunc and spec.is_small and not hooks and abs(other) < 1e300
        ):
            b = float(other)
        else:
            return on_number((self,), (other,), None)
        a, result = self._data, _new(self._result_class)
        y = quiet_context().run(ufunc, a, b)
        result._data, result._ctx, result._spec = y if spec.ndim else _boxed(y), spec.ctx, spec
        result._version, result._source = [0, -1], None
        if mode.recording:
            if isinstance(b, float):
                record_call(with_number.gradient, (self,), (a,), (b,), result)
            else:
                record_call(arrays.gradient, (self, other), (a, b), (), result)
        return result

    return method


def indexing(getitem: Callable[[Any, Any], A], basic: Operator) -> Callable[[Any, Any], A]:
    """`getitem`, which ends in the operator `basic` for a key of integers and slices."""

    @functools.wraps(getitem)
    def method(self: Array, key: Any) -> A:
        parts = key if type(key) is tuple else (key,)
        is_basic = not hooks and _BASIC.issuperset(map(type, parts))
        if not is_basic or type(data := self._data) is not np.ndarray:
            return getitem(self, key)
        try:
            values = data[(*parts, ...)]
        except (IndexError, TypeError, ValueError):
            return getitem(self, key)
        result: A
        if values.flags.c_contiguous:
            values = values if values.ndim or not self._scalar_shape else values[None]
            result = wrap(values, self._ctx, self._version, self)
        else:
            result = wrap(values.copy(), self._ctx, None, self)
        if self._source is not None and mode.recording:
            region = tuple([slice(p, p + 1 or None) if type(p) is int else p for p in parts])
            record_call(basic.gradient, (self,), (), (region, None), result)
        return result

    return method
