"""Higher derivatives: a stand-in for `xp` that records what a backward kernel computes.

Under `create_graph` the ordinary backward kernel runs on `Traced` values, which behave like NumPy
arrays but go on the tape. So one formula gives derivatives of every order. Whatever cannot be
recorded raises; nothing is ever treated as a constant by mistake.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.autograd.higher_order import primitives
from ndgrad.core.array import Array, is_recorded
from ndgrad.core.backend import Backend, Buffer
from ndgrad.core.context import Context
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.spec import Spec, spec_of
from ndgrad.core.tape import Node, Source, Version
from ndgrad.operator.backward import (
    CACHE,
    CHOICE,
    INPUTS,
    OUTPUT,
    Backward,
    attach_part,
    record_call,
)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *args, **options: self.xp.call(name, self, *args, **options)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self.xp.call(name, other, self)


def _in_place(name: str) -> Callable[..., Any]:
    return lambda self, other: self.xp.call(name, self, other, out=self)


class Traced(Array):
    """A buffer inside a backward kernel, with its place on the tape."""

    __slots__ = ("_base", "_key", "_seen", "_writes")
    __array_ufunc__ = None

    def __init__(
        self,
        data: Buffer,
        ctx: Context,
        version: Version | None = None,
        source: Source | None = None,
    ) -> None:
        self._data, self._ctx, self._version, self._source = data, ctx, version or [0, -1], source
        # A write replaces the value and leaves the buffer alone, so views are followed by hand.
        self._base: Traced | None = None
        self._key: Any = None
        self._writes = self._seen = 0

    @property
    def _spec(self) -> Spec:  # type: ignore[override]
        return spec_of(self._data.shape, self._data.dtype, "default", self._ctx)

    @property
    def xp(self) -> TracingNamespace:
        return TracingNamespace(self._ctx)

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self._data.dtype

    @property
    def T(self) -> Any:
        return self.transpose()

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def item(self) -> Any:
        if is_recorded(self):
            raise NotImplementedError("a recorded value was read as a number under create_graph")
        return self._data.item()  # type: ignore[union-attr]

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Any:
        return self if not copy and self.dtype == dtype else self.xp.call("astype", self, dtype)

    def reshape(self, *shape: int | Shape) -> Any:
        return self.xp.call("reshape", self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Shape) -> Any:
        return self.xp.call("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, key: Any) -> Any:
        result = self.xp.call("getitem", self, key)
        result._key = (key,)
        return result

    def __setitem__(self, key: Any, value: Buffer | float) -> None:
        self.become(self.xp.call("setitem", self, key, value))

    def become(self, value: Traced) -> None:
        """Take on another value, as the target of a write does."""
        if self._base is not None:
            if self._key is None:
                raise NotImplementedError("a write through a reshaped view cannot be recorded")
            self._base[self._key[0]] = value  # type: ignore[assignment]
            self._seen = self._base._writes
        self._data, self._version, self._source = value._data, value._version, value._source
        self._writes += 1

    def is_stale(self) -> bool:
        """Whether this is a view of a value that has since been written."""
        base = self._base
        return base is not None and (base._writes != self._seen or base.is_stale())

    __add__, __radd__, __iadd__ = (f("add") for f in (_forward, _reflected, _in_place))
    __sub__, __rsub__, __isub__ = (f("subtract") for f in (_forward, _reflected, _in_place))
    __mul__, __rmul__, __imul__ = (f("multiply") for f in (_forward, _reflected, _in_place))
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __itruediv__ = _in_place("divide")
    __pow__, __rpow__, __ipow__ = (f("power") for f in (_forward, _reflected, _in_place))
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __floordiv__, __mod__ = _forward("floor_divide"), _forward("mod")
    __and__, __or__, __xor__ = map(_forward, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __neg__, __abs__, __invert__ = map(_forward, ("negative", "abs", "invert"))
    __lt__, __le__, __gt__ = map(_forward, ("less", "less_equal", "greater"))
    __ge__, __eq__, __ne__ = map(_forward, ("greater_equal", "equal", "not_equal"))
    sum, mean, max, min, cumsum = map(_forward, ("sum", "mean", "max", "min", "cumsum"))
    any, all, argmax, argmin = map(_forward, ("any", "all", "argmax", "argmin"))
    copy, ravel, squeeze, swapaxes = map(_forward, ("copy", "ravel", "squeeze", "swapaxes"))
    take, repeat, clip, dot, diagonal = map(_forward, ("take", "repeat", "clip", "dot", "diagonal"))


def _leaves(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


class _Path:
    """A function or submodule of `xp`, such as `linalg.inv`, or of its SciPy."""

    def __init__(self, xp: TracingNamespace, path: str) -> None:
        self._xp, self._path = xp, path

    def __getattr__(self, name: str) -> _Path:
        return _Path(self._xp, f"{self._path}.{name}")

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._xp.call(self._path, *args, **options)


class _TracingBackend(Backend):
    tier = "higher_order"  # which has no tuned kernels
    xp: TracingNamespace

    def __init__(self, xp: TracingNamespace) -> None:
        self.xp = xp

    @property
    def scipy(self) -> Any:
        return _Path(self.xp, "scipy")

    def primitive(self, kernel: Any, backward: Any, inputs: Sequence[Any], *params: object) -> Any:
        result = kernel(self.xp.real, *self.xp.lower(inputs), *params)
        return self.xp.recorded(self.xp.lift(result), backward, inputs, *params)

    def upload(self, values: Buffer) -> Buffer:
        return self.xp.lift(self.xp.ctx._backend.upload(values))  # type: ignore[no-any-return]

    def download(self, buffer: Buffer) -> Any:
        if is_recorded(buffer):
            raise NotImplementedError("a recorded value was read on the host under create_graph")
        return self.xp.ctx._backend.download(self.xp.lower(buffer))


class TracingNamespace:
    """What a backward kernel gets as `xp` under `create_graph`."""

    ndarray = Traced

    def __init__(self, ctx: Context) -> None:
        self.ctx, self.real = ctx, ctx._backend.xp

    @property
    def ndgrad_backend(self) -> Backend:
        return _TracingBackend(self)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.real, name)
        return found if found is None or isinstance(found, (type, float)) else _Path(self, name)

    def resolve(self, path: str) -> Any:
        """The real function at `path`."""
        if path in primitives.PLAIN:
            return functools.partial(primitives.PLAIN[path], self.real)
        root = self.ctx._backend if path.startswith("scipy.") else self.real
        return functools.reduce(getattr, path.split("."), root)

    def lower(self, value: Any) -> Any:
        """`value` with buffers in the place of traced values."""
        if type(value) in (list, tuple):
            return type(value)(map(self.lower, value))
        return value._data if isinstance(value, Traced) else value

    def lift(self, value: Any) -> Any:
        """`value` with constants in the place of buffers."""
        if isinstance(value, (list, tuple)):
            return (list if type(value) is list else tuple)(map(self.lift, value))
        if isinstance(value, (self.real.ndarray, np.generic)):
            return Traced(self.real.asarray(value), self.ctx)
        return value

    def constant(self, path: str, *args: Any, **options: Any) -> Any:
        """The real function's result, with no gradient."""
        lowered = {name: self.lower(option) for name, option in options.items()}
        return self.lift(self.resolve(path)(*self.lower(args), **lowered))

    def recorded(
        self, result: Traced, backward: Backward, inputs: Sequence[Any], *params: Any
    ) -> Any:
        """Put `result` on the tape as a call on `inputs`, among which may be plain numbers."""
        arrays = [x if isinstance(x, Traced) else None for x in inputs]
        record_call(backward, arrays, self.lower(inputs), params, result)
        return result

    def call(self, path: str, *args: Any, out: Any = None, **options: Any) -> Any:
        values = [x for x in _leaves([args, list(options.values())]) if isinstance(x, Traced)]
        if any(value.is_stale() for value in values):
            raise NotImplementedError("a view was read after a write, which cannot be recorded")
        if path == "add.at":
            return args[0].become(self.call("added_at", *args))
        if path in primitives.FLAT or not any(map(is_recorded, values)):
            result = self.constant(path, *args, **options)
        else:
            result = primitives.differentiate(self, path, args, options)
        if isinstance(result, Traced) and values and result is not values[0]:
            base = values[0]
            if self.real.may_share_memory(result._data, base._data):
                result._base, result._seen, result._version = base, base._writes, base._version
        if out is None:
            return result
        out.become(self.call("astype", self.call("broadcast_to", result, out.shape), out.dtype))
        return out


def traced_saves(node: Node, saved: Sequence[Any]) -> list[Any]:
    """What `node` saved, as values that lead back into the recorded graph."""
    xp, parents = TracingNamespace(node.ctx), node.parents or ()
    versions = {slot: version for slot, version, _ in node.stamps}

    def traced_input(position: int, data: Any) -> Any:
        if position not in versions:  # absent, or a plain number
            return data
        return Traced(data, node.ctx, versions[position], parents[position])

    def traced(slot: int, data: Any) -> Any:
        if slot == CACHE:
            return None
        if slot == CHOICE:
            return xp.lift(data)
        if slot == INPUTS:
            return [traced_input(position, item) for position, item in enumerate(data)]
        if slot != OUTPUT:
            return traced_input(slot, data)
        if node.outputs is None:
            return Traced(data, node.ctx, versions[OUTPUT], node)
        stamps = [version for slot, version, _ in node.stamps if slot == OUTPUT]
        parts = [
            Traced(item, node.ctx, version) for item, version in zip(data, stamps, strict=True)
        ]
        for position, part in enumerate(parts):
            attach_part(node, position, part)
        return parts

    return [traced(slot, data) for slot, data in zip(node.backward.saves, saved, strict=True)]
