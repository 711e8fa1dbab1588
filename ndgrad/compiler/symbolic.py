"""A stand-in for `xp` on which an operator's portable kernel leaves primitives.

So no operator is written a second time for the compiler. A kernel that does anything else, such as
looking at a value, raises `NotLowered`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.building import Builder
from ndgrad.compiler.primitives import Layout, NotLowered, View
from ndgrad.core.dtypes import FLOAT64, INT64, DType, Shape

Operand: TypeAlias = "Tensor | float | np.generic | np.ndarray"
Axis: TypeAlias = int | Sequence[int] | None

_BOOL = np.dtype(bool)
_MOST_TABLE = 1 << 16  # entries
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_LOGIC = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not"}
_LOGIC |= {f"logical_{name}": name for name in _LOGIC.values()}
_POWERS: dict[float, Callable[[Any, Any], Any]] = {
    1: lambda xp, x: x.copy(),
    2: lambda xp, x: x * x,
    3: lambda xp, x: x * x * x,
    4: lambda xp, x: xp.square(x * x),
    0.5: lambda xp, x: xp.sqrt(x),
    -0.5: lambda xp, x: 1 / xp.sqrt(x),
    -1: lambda xp, x: 1 / x,
    0: lambda xp, x: xp.ones(x.shape, x.dtype),
}


def _method(function: str) -> Callable[..., Any]:
    return lambda self, *args, **options: getattr(self.xp, function)(self, *args, **options)


def _arithmetic(function: str) -> tuple[Callable[..., Any], ...]:
    return (
        lambda a, b: a.xp.apply(function, a, b),
        lambda b, a: b.xp.apply(function, a, b),
        lambda a, b: a.xp.apply(function, a, b, out=a),
    )


class Tensor:
    """An array inside a kernel that is being lowered."""

    __array_ufunc__ = None
    base = None

    def __init__(self, xp: Namespace, view: View, is_shared: bool = False) -> None:
        if not view.size:
            raise NotLowered("an array is empty")
        self.xp, self.view, self.is_shared = xp, view, is_shared
        self.shape, self.dtype = view.shape, view.node.dtype
        self.ndim, self.size = len(view.shape), view.size

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise NotLowered("it looks at values")

    item = any = all = __bool__ = __float__ = __int__ = __array__ = _refuse

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise NotLowered("it writes into an array")

    def become(self, value: Tensor) -> Tensor:
        if self.is_shared:
            raise NotLowered("it writes into an array")
        self.view = self.xp.broadcast_to(value.astype(self.dtype), self.shape).view
        return self

    def fill(self, value: float) -> None:
        self.become(self.xp.full((), value, self.dtype))

    def seen_as(self, layout: Layout) -> Tensor:
        self.is_shared = True
        return Tensor(self.xp, View(self.view.node, layout), True)

    def __getitem__(self, key: Any) -> Tensor:
        parts = list(key) if isinstance(key, tuple) else [key]
        if not all(type(p) in (int, slice) or p is None or p is ... for p in parts):
            raise NotLowered("it indexes by an array")
        if ... in parts:
            used, at = sum(type(part) in (int, slice) for part in parts), parts.index(...)
            parts[at : at + 1] = [slice(None)] * (self.ndim - used)
        return self.seen_as(self.view.layout.sliced(parts))

    def reshape(self, *sizes: Any) -> Tensor:
        given: Any = sizes[0] if len(sizes) == 1 and np.iterable(sizes[0]) else sizes
        shape = np.broadcast_to(False, self.shape).reshape(given).shape
        self.is_shared = True
        return Tensor(self.xp, self.xp.builder.reshape(self.view, shape), True)

    def ravel(self) -> Tensor:
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> Tensor:
        given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes
        order = normalize_axis_tuple(given, self.ndim) if given else range(self.ndim)[::-1]
        return self.seen_as(self.view.layout.along(order))

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def swapaxes(self, first: int, second: int) -> Tensor:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Tensor:
        if not copy and self.dtype == dtype:
            return self
        return Tensor(self.xp, self.xp.builder.cast(self.view, np.dtype(dtype)))

    def copy(self) -> Tensor:
        return Tensor(self.xp, self.view)

    def _reduce(self, function: str, axis: Axis, keepdims: bool) -> Tensor:
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        result = Tensor(self.xp, self.xp.builder.reduce(function, self.view, axes))
        kept = [size for at, size in enumerate(self.shape) if at not in axes]
        return result if keepdims else result.reshape(kept).copy()

    def sum(
        self, axis: Axis = None, dtype: DTypeLike | None = None, keepdims: bool = False
    ) -> Tensor:
        total = self._reduce("add", axis, keepdims)
        return total.astype(dtype or (self.dtype if self.dtype.kind == "f" else INT64))

    def max(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return self._reduce("maximum", axis, keepdims)

    def min(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return self._reduce("minimum", axis, keepdims)

    def take(self, positions: Tensor) -> Tensor:
        if not self.xp.indices_are_valid:
            raise NotLowered("it indexes by an array")
        return Tensor(self.xp, self.xp.builder.gather(self.view, positions.astype(INT64).view))

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __neg__, __abs__, __invert__ = map(_method, ("negative", "abs", "invert"))
    __lt__, __le__, __gt__ = map(_method, ("less", "less_equal", "greater"))
    __ge__, __eq__, __ne__ = map(_method, ("greater_equal", "equal", "not_equal"))
    __matmul__, clip = map(_method, ("matmul", "clip"))


class Namespace:
    """The `xp` of a kernel that is being lowered. It is its own back end, SciPy and `special`."""

    ndarray, tier = Tensor, "symbolic"
    dtype, astype = np.dtype, staticmethod(Tensor.astype)  # `widened` asks every argument for these

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.ndgrad_backend = self.scipy = self.special = self
        self.indices_are_valid = False  # the kernel has brought them into range
        self.is_narrow = False  # any float64 is float32 that the kernel has widened

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name in ("sum", "max", "min", "transpose", "swapaxes", "reshape"):
            return getattr(Tensor, name)  # type: ignore[no-any-return]
        if name in ("erf", "ndtr") or isinstance(getattr(np, name, None), np.ufunc):
            return functools.partial(self.apply, name)
        raise NotLowered("it has a kernel of its own")

    def asarray(self, x: Operand, dtype: DTypeLike | None = None) -> Tensor:
        if isinstance(x, Tensor):
            return x.astype(dtype or x.dtype, copy=False)
        values = np.asarray(x, dtype)
        if values.size > _MOST_TABLE or values.dtype not in self.builder.target.dtypes:
            raise NotLowered("it makes a table")
        if values.size == 1:
            return self.full(values.shape, values.item(), values.dtype)
        return Tensor(self, self.builder.table(values))

    ascontiguousarray = asarray

    def arange(self, *bounds: int, dtype: DTypeLike | None = None) -> Tensor:
        if len(range(*bounds)) > _MOST_TABLE:
            raise NotLowered("it makes a table")
        return self.asarray(np.arange(*bounds, dtype=dtype))

    def full(self, shape: Shape | int, value: float, dtype: DTypeLike = FLOAT64) -> Tensor:
        node, layout = self.builder.constant(value, np.dtype(dtype))
        return Tensor(self, View(node, layout.broadcast(np.broadcast_shapes(shape))))

    def zeros(self, shape: Shape, dtype: DTypeLike = FLOAT64) -> Tensor:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Shape, dtype: DTypeLike = FLOAT64) -> Tensor:
        return self.full(shape, 1, dtype)

    empty = zeros

    def zeros_like(self, x: Tensor) -> Tensor:
        return self.zeros(x.shape, x.dtype)

    def ones_like(self, x: Tensor) -> Tensor:
        return self.ones(x.shape, x.dtype)

    def broadcast_to(self, x: Tensor, shape: Shape) -> Tensor:
        return x.seen_as(x.view.layout.broadcast(np.broadcast_shapes(x.shape, shape)))

    def expand_dims(self, x: Tensor, axis: int) -> Tensor:
        return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim + 1), None)]

    def flip(self, x: Tensor, axis: int | Sequence[int]) -> Tensor:
        axes = normalize_axis_tuple(axis, x.ndim)
        return x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]

    def concatenate(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        first, dtype = arrays[0], np.result_type(*{x.dtype for x in arrays})
        axis = normalize_axis_index(axis, first.ndim)
        stored = iter(first.view.layout.memory_order())
        order = [next(stored) if size > 1 else at for at, size in enumerate(first.shape)]
        if order != sorted(order) and first.view.node.op not in ops.GIVEN:  # as after a convolution
            joined = self.concatenate([x.transpose(order) for x in arrays], order.index(axis))
            return joined.transpose([order.index(at) for at in sorted(order)])
        bounds = [0, *itertools.accumulate(x.shape[axis] for x in arrays)]
        keys = [(*[slice(None)] * axis, slice(*pair)) for pair in itertools.pairwise(bounds)]
        pieces = [(key, x.astype(dtype).view) for key, x in zip(keys, arrays, strict=True)]
        shape = *first.shape[:axis], bounds[-1], *first.shape[axis + 1 :]
        return Tensor(self, self.builder.assemble(shape, pieces))

    def stack(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        return self.concatenate([self.expand_dims(x, axis) for x in arrays], axis)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if a.ndim < 2 or b.ndim != 2 or a.dtype != b.dtype or a.shape[-1] != len(b):
            raise NotLowered("it is no product of two matrices")
        return Tensor(self, self.builder.product(a.view, b.view))

    def clip(self, x: Tensor, low: Operand, high: Operand) -> Tensor:
        return self.apply("minimum", self.apply("maximum", x, low), high)

    def where(self, condition: Operand, a: Operand, b: Operand) -> Tensor:
        dtype = np.result_type(*(getattr(x, "dtype", x) for x in (a, b)))
        return self._map("where", (condition, a, b), (_BOOL, dtype, dtype), dtype)

    def apply(self, function: str, *operands: Any, out: Tensor | None = None) -> Tensor:
        """A ufunc, by NumPy's rules for dtypes."""
        result = self._simplified(function, *operands)
        if result is None:
            if function in _MIRRORED:
                function, operands = _MIRRORED[function], operands[::-1]
            given = [_BOOL if type(x) is bool else getattr(x, "dtype", type(x)) for x in operands]
            *dtypes, dtype = getattr(np, function, np.exp).resolve_dtypes((*given, None))
            if function.startswith("logical_"):
                dtypes = [_BOOL] * len(dtypes)
            name = _LOGIC.get(function, "abs" if function == "absolute" else function)
            result = self._map(name, operands, dtypes, dtype)
        return result if out is None else out.become(result)

    def _simplified(self, function: str, x: Any, y: Any = None) -> Tensor | None:
        if not isinstance(x, Tensor) or x.dtype.kind != "f":
            return None
        if type(y) in (int, float):
            if function == "power" and y in _POWERS:
                return _POWERS[y](self, x)  # type: ignore[no-any-return]
            return x.copy() if y == 1 and function in ("multiply", "divide") else None
        widened = self.is_narrow and isinstance(y, Tensor) and y.dtype == FLOAT64
        if function == "divide" and widened and y.view.node.size < x.view.node.size:
            return x * (1 / y)  # type: ignore[no-any-return]  # with digits and range to spare
        return None

    def _map(
        self, function: str, operands: Sequence[Any], dtypes: Sequence[DType], result: DType
    ) -> Tensor:
        views = [self.asarray(x, dtype).view for x, dtype in zip(operands, dtypes, strict=True)]
        if function == "multiply":  # a head gradient is often ones
            for one, other in (views, views[::-1]):
                if one.node.op is ops.CONSTANT and one.node.detail == 1:
                    shape = np.broadcast_shapes(one.shape, other.shape)
                    return Tensor(self, View(other.node, other.layout.broadcast(shape)))
        return Tensor(self, self.builder.map(function, views, result))
