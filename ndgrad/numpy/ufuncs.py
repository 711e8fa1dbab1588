"""Factories for the functions that work entry by entry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.array import CLASSES, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.threads import parallel_map
from ndgrad.numpy.operands import (
    BOOL,
    ArrayLike,
    Kind,
    as_array,
    as_stored,
    common_dtype,
    device_of,
    into,
    on_numbers,
    promoted,
    retyped,
)
from ndgrad.operator import fast_paths
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.elementwise.binary import Binary
from ndgrad.operator.kernels.formula import broadcast_shape
from ndgrad.operator.plan import Typed
from ndgrad.operator.reduction.family import SHARED
from ndgrad.operator.routes import K

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray


class UnaryUfunc(Protocol):
    def __call__(self, x: ArrayLike, out: ndarray | None = None) -> ndarray: ...


class BinaryUfunc(Protocol):
    def __call__(self, x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None) -> ndarray: ...


_NUMBERS = frozenset({int, float})

_DOC = """{text}

{dtypes}
Of the optional arguments of a NumPy ufunc, it takes only `out`.

Args:
{operands}

Returns:
    An array of {shape}. Plain numbers alone give a plain number.
"""
_ONE = {"operands": "    x: An array, a nested list or a number.", "shape": "the shape of `x`"}
_TWO = {
    "operands": "    x1: An array, a nested list or a number.\n"
    "    x2: The second operand, which broadcasts against `x1`.",
    "shape": "the shape to which the operands broadcast",
}
_UNARY_DTYPES = {
    "b": "An array keeps its dtype, and a list of numbers gives float32.",
    "i": "An array keeps its dtype, but bools become int8. A list of numbers gives float32.",
    "f": "A float array keeps its dtype. Integers, bools and lists give float32.",
}
_BINARY_DTYPES = {
    "b": "The result has the operands' common dtype, as `result_type` gives it.",
    "i": "The result has the operands' common dtype, as `result_type` gives it, or int8 for bools.",
    "f": "The result has the widest float dtype among the operands, or else float32.",
}
_BOOLS = "The result holds bools, and no gradient passes through it."


def _described(function: K, name: str, text: str, dtypes: str, arguments: dict[str, str]) -> K:
    """Give a function that a factory made its name and docstring, as one of `maths`."""
    function.__name__ = function.__qualname__ = name
    function.__module__ = "ndgrad.numpy.maths"
    function.__doc__ = _DOC.format(text=text, dtypes=dtypes, **arguments)
    return function


def unary(name: str, doc: str, base: Callable[..., Any], least: Kind = "f") -> UnaryUfunc:
    """`base`, a function of `nd`, on an operand that is made of kind `least` if it is below."""

    def function(x: ArrayLike, out: ndarray | None = None) -> ndarray:
        if out is None and type(x) is CLASSES["numpy"] and x._spec.is_small:  # and so of floats
            return base(x)  # type: ignore[no-any-return]
        if out is None and isinstance(x, SCALAR_TYPES):
            return on_numbers(name, x)
        with naming(name):
            (x,) = promoted((x,), least, keep_sparse=True)
            return into(out, as_stored(base(x, _if_it_fits(out, x))))

    return _described(function, name, doc, _UNARY_DTYPES[least], _ONE)


def _if_it_fits(out: ndarray | None, like: ndarray) -> ndarray | None:
    return out if isinstance(out, Array) and out._spec.dtype == like._spec.dtype else None


class Arithmetic:
    """A family of `nd` with type promotion: as a function, and as Python's operators.

    Operands are made of kind `least` if they are below. `on_bools` replaces the family for bools.
    """

    def __init__(
        self, name: str, doc: str, family: Binary, least: Kind = "b", on_bools: Binary | None = None
    ) -> None:
        self.name, self.family, self.least, self.on_bools = name, family, least, on_bools or family
        arrays, with_number, reflected = family.arrays._call, family.scalar._call, family.reflected

        def on_arrays(inputs: Sequence[Any], params: tuple[()], out: ndarray | None) -> Any:
            a, b = inputs
            if a._spec.dtype is b._spec.dtype and a._spec.dtype.kind == "f":
                return arrays(inputs, params, out)
            return self.apply(a, b, out)

        def on_other(inputs: Sequence[Any], params: Sequence[Any], out: ndarray | None) -> Any:
            if type(params[0]) in _NUMBERS and inputs[0]._spec.dtype.kind == "f":
                return with_number(inputs, params, out)
            return self.apply(inputs[0], params[0], out)

        def backward(x2: Any, x1: Any) -> Any:
            if type(x1) in _NUMBERS and x2._spec.dtype.kind == "f":
                return reflected._call((x2,), (x1,), None)
            return self.apply(x1, x2, None)

        def in_place(x1: Any, x2: Any) -> Any:
            if isinstance(x2, Array):
                return on_arrays((x1, x2), (), x1)
            return on_other((x1,), (x2,), x1)

        def function(x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None) -> ndarray:
            if out is None and type(x1) is CLASSES["numpy"]:
                return forward(x1, x2)  # type: ignore[no-any-return]
            return self.apply(x1, x2, out)

        forward = fast_paths.binary(
            family.arrays, family.scalar, family.formula.ufunc, on_arrays, on_other
        )
        self.methods: tuple[Callable[[Any, ArrayLike], ndarray], ...] = forward, backward, in_place
        self.function: BinaryUfunc = _described(function, name, doc, _BINARY_DTYPES[least], _TWO)

    def apply(self, x1: ArrayLike, x2: ArrayLike, out: ndarray | None) -> ndarray:
        numbers = isinstance(x1, SCALAR_TYPES), isinstance(x2, SCALAR_TYPES)
        if all(numbers) and out is None:
            return on_numbers(self.name, x1, x2)
        with naming(self.name):
            dtype, ctx = common_dtype((x1, x2), self.least), device_of((x1, x2, out))
            a, b = (
                x if is_number and not all(numbers) else retyped(as_stored(x, ctx, dtype), dtype)
                for x, is_number in zip((x1, x2), numbers, strict=True)
            )
            family = self.on_bools if dtype == BOOL else self.family
            fits = isinstance(out, Array) and out._spec.dtype == dtype
            return into(out, as_stored(family.apply(a, b, out if fits else None)))


def _on_all_cores(ufunc: np.ufunc, operands: Sequence[Any], shape: Shape) -> Buffer:
    out = allocator.empty(shape, BOOL)

    def fill(start: int, stop: int) -> None:
        *parts, target = (x.ravel()[start:stop] if np.ndim(x) else x for x in (*operands, out))
        ufunc(*parts, out=target)

    parallel_map(fill, out.size, out.size)
    return out


class Predicate(Builtin):
    """The operator for a ufunc of NumPy that gives bools. Its second operand may be a number."""

    _array_kind = "numpy"

    def __init__(self, name: str, operands: int) -> None:
        def kernel(xp: Xp, x1: Buffer, x2: Buffer | None, scalar: Scalar | None) -> Buffer:
            given = (x1, scalar if x2 is None else x2)[:operands]
            if xp is np and x1.size >= SHARED and (x2 is None or x2.shape == x1.shape):
                return _on_all_cores(getattr(np, name), given, x1.shape)
            return getattr(xp, name)(*given)  # type: ignore[no-any-return]

        def infer(x1: Shaped, x2: Shaped | None, scalar: object = None) -> Typed:
            return Typed(broadcast_shape(x1, x2 or x1), BOOL)

        super().__init__(
            name, kernel, infer, variant="numpy", dtypes="any", optional=(1,), flat=True
        )
        self.check(infer)
        # As Python's, a number takes the array's precision.
        self.check_numbers(
            lambda x, scalar: (scalar.item() if hasattr(scalar, "item") else scalar,)
        )


def property_test(name: str, doc: str) -> UnaryUfunc:
    """A ufunc of one operand that gives bools."""
    call = Predicate(name, 1)._call

    def function(x: ArrayLike, out: ndarray | None = None) -> ndarray:
        if out is None and isinstance(x, SCALAR_TYPES):
            return on_numbers(name, x)
        return into(out, call((as_array(x), None), (None,), None))

    return _described(function, name, f"True where {doc}.", _BOOLS, _ONE)


def comparison(name: str, doc: str) -> BinaryUfunc:
    """A ufunc of two operands that gives bools."""
    call = Predicate(name, 2)._call

    def function(x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None) -> ndarray:
        if type(x1) is CLASSES["numpy"] and out is None:
            if type(x2) is type(x1):
                return call((x1, x2), (None,), None)  # type: ignore[no-any-return]
            if type(x2) in _NUMBERS:
                return call((x1, None), (x2,), None)  # type: ignore[no-any-return]
        if out is None and isinstance(x1, SCALAR_TYPES) and isinstance(x2, SCALAR_TYPES):
            return on_numbers(name, x1, x2)
        with naming(name):
            return into(out, call(promoted((x1, x2)), (None,), None))

    return _described(function, name, f"True where {doc}.", _BOOLS, _TWO)
