"""Symbols with NumPy's meaning, and how calls on them are made."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeAlias, cast

from ndgrad import numpy as np
from ndgrad.core.critical import import_late
from ndgrad.core.errors import InvalidTypeError
from ndgrad.graph import find_op
from ndgrad.numpy.methods import axis_order
from ndgrad.operator.arguments import SCALAR_TYPES, Axis
from ndgrad.operator.registry import FUNCTIONS
from ndgrad.operator.routes import K
from ndgrad.operator.shape.arguments import Ints
from ndgrad.symbol.namespaces import symbolic
from ndgrad.symbol.symbol import Symbol, compose

Operand: TypeAlias = Symbol | float

# For a number on the left: the operator that has it on the right, where there is one.
_MIRRORS = {
    "greater": "less", "less": "greater", "greater_equal": "less_equal",
    "less_equal": "greater_equal",
}  # fmt: skip


def node(operator: str, /, *inputs: object, **attributes: object) -> _Symbol:
    """The operator of this name on `inputs`."""
    op = find_op(operator)
    assert op is not None
    return cast(_Symbol, compose(op, operator.rpartition("_np_")[2], inputs, attributes, _Symbol))


def binary(name: str, x1: Operand, x2: Operand) -> _Symbol:
    """The function of `mx.np` with this name, on symbols or a symbol and a number."""
    if isinstance(x1, Symbol) and isinstance(x2, Symbol):
        return node(f"_npi_{name}", x1, x2)
    if isinstance(x1, SCALAR_TYPES) and isinstance(x2, SCALAR_TYPES):
        return getattr(np, name)(x1, x2)  # type: ignore[no-any-return]
    if not isinstance(x1, Symbol):
        x1, x2 = x2, x1
        name = f"r{name}" if find_op(f"_npi_r{name}_scalar") else _MIRRORS.get(name, name)
    if not isinstance(x2, SCALAR_TYPES):
        raise InvalidTypeError(f"{name}: a symbol cannot be combined with {type(x2).__name__}")
    is_int = np.result_type("int8", x2).kind != "f"
    return node(f"_npi_{name}_scalar", x1, scalar=float(x2), is_int=is_int)


def _operators(name: str) -> tuple[Callable[[Any, Operand], _Symbol], ...]:
    return lambda x, other: binary(name, x, other), lambda x, other: binary(name, other, x)


def _equality(name: str) -> Callable[[Any, object], Any]:
    def compare(x: _Symbol, other: Any) -> Any:
        is_operand = isinstance(other, (Symbol, *SCALAR_TYPES))
        return binary(name, x, other) if is_operand else NotImplemented

    return compare


def _function(name: str) -> Callable[..., _Symbol]:
    return getattr(import_late(__package__), name)  # type: ignore[no-any-return]


def _method(name: str) -> Callable[..., _Symbol]:
    """It has the arguments of the array's method, which may be in another order."""
    signature = inspect.signature(getattr(np.ndarray, name))

    def method(self: _Symbol, *args: object, **kwargs: object) -> _Symbol:
        named = list(signature.bind(self, *args, **kwargs).arguments.items())[1:]
        return _function(name)(self, **dict(named))

    method.__name__, method.__qualname__ = name, f"_Symbol.{name}"
    method.__doc__ = f"`mx.np.ndarray.{name}`, on this symbol."
    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


class _Symbol(Symbol):
    """A symbol whose operators and methods are those of `mx.np.ndarray`."""

    def __getitem__(self, key: Any) -> _Symbol:
        """The values at integers, slices, None and an ellipsis; or one of several outputs."""
        if len(self._outputs) > 1:
            return self._select(key)
        parts = key if isinstance(key, tuple) else (key,)
        split = next((at for at, part in enumerate(parts) if part is ...), len(parts))
        result = self
        for side, axis, step in ((parts[:split], 0, 1), (parts[:split:-1], -1, -1)):
            for part in side:
                result = result._indexed(part, axis)
                axis += step * (part is None or isinstance(part, slice))
        return result

    def _indexed(self, part: object, axis: int) -> _Symbol:
        if part is None:
            return node("expand_dims", self, axis=axis)
        if isinstance(part, int) and not isinstance(part, bool):
            return self._indexed(slice(part, part + 1 or None), axis).squeeze(axis)
        if not isinstance(part, slice):
            raise InvalidTypeError(f"a symbol cannot be indexed by {part!r}; use np.take")
        if part == slice(None):
            return self
        if axis < 0:  # the number of axes is not known
            return self.swapaxes(0, axis)._indexed(part, 0).swapaxes(0, axis)
        begin, end, step = ((None,) * axis + (x,) for x in (part.start, part.stop, part.step))
        return node("slice", self, begin=begin, end=end, step=step)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("true_divide")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("power")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __gt__, __lt__ = _operators("greater")
    __ge__, __le__ = _operators("greater_equal")
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")
    __hash__ = object.__hash__

    def __floordiv__(self, other: Operand) -> _Symbol:
        return node("_npi_floor", self / other)

    def __matmul__(self, other: Symbol) -> _Symbol:
        return node("_npi_matmul", self, other)

    def __neg__(self) -> _Symbol:
        return node("_npi_negative", self)

    def __invert__(self) -> _Symbol:
        return node("_npi_bitwise_not", self)

    def reshape(self, *sizes: Ints, **kwargs: object) -> _Symbol:
        """`np.reshape`, with the shape as numbers or as a sequence."""
        given = {"newshape": sizes[0] if len(sizes) == 1 else sizes} if sizes else {}
        return node("_np_reshape", self, **given, **kwargs)

    def transpose(self, *order: Axis, axes: Axis = None) -> _Symbol:
        """`np.transpose`, with the axes as numbers or as a sequence."""
        return node("_np_transpose", self, axes=axis_order(order, axes))

    def flatten(self, order: str = "C") -> _Symbol:  # type: ignore[override]
        """The entries as a vector."""
        return self.reshape(-1, order=order)

    def clip(self, min: Operand | None = None, max: Operand | None = None) -> _Symbol:
        """`np.clip` of this symbol."""
        return _function("clip")(self, min, max)

    def copy(self) -> _Symbol:  # type: ignore[override]
        """`np.copy` of this symbol."""
        return node("_np_copy", self)

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argsort = _method("argsort")
    broadcast_to = _method("broadcast_to")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    prod = _method("prod")
    ravel = _method("ravel")
    repeat = _method("repeat")
    round = _method("round")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    var = _method("var")


def listed(symbol: Symbol) -> list[_Symbol]:
    """One symbol for each output."""
    return [_Symbol([edge]) for edge in symbol._outputs]


def _on_symbols(name: str, operator: str, eager: Callable[..., object]) -> Callable[..., object]:
    """The function for an operator that is the function `eager` itself."""
    call, signature = symbolic(operator, name, _Symbol), inspect.signature(eager)
    is_binary = find_op(f"{operator}_scalar") is not None and operator.startswith("_npi_")

    @functools.wraps(eager, ())
    def function(*args: Any, **kwargs: Any) -> object:
        if is_binary:
            return binary(operator.removeprefix("_npi_"), *args, **kwargs)
        if len(args) == 1 and isinstance(args[0], SCALAR_TYPES) and "x" in signature.parameters:
            return eager(*args, **kwargs)  # such as np.sqrt(2)
        if not any(x.kind is x.VAR_POSITIONAL for x in signature.parameters.values()):
            extra = {key: kwargs.pop(key) for key in ("name", "attr") if key in kwargs}
            bound = signature.bind_partial(*args, **kwargs)
            if operator.startswith("_np"):  # whose defaults in MXNet may not be the function's
                bound.apply_defaults()
            args, kwargs = (), bound.arguments | extra
        result = call(*args, **kwargs)
        return listed(result) if len(result._outputs) > 1 else result

    return function


def described(function: K, name: str, module: str, eager: Callable[..., object]) -> K:
    """Name a function on symbols, and describe it by the summary of its twin on arrays."""
    summary = (eager.__doc__ or "").partition("\n")[0]
    twin = f"mx.{module.removeprefix('ndgrad.symbol.')}.{name}"
    function.__name__ = function.__qualname__ = name
    function.__module__ = module
    function.__doc__ = f"{summary}\n\nIt takes and gives symbols. `{twin}` describes the arguments."
    return function


def mirror(namespace: dict[str, Any], source: ModuleType) -> Callable[[str], object]:
    """Fill a module with the constants of `source`, and its functions that are operators.

    It gives the module's `__getattr__`, which explains the absence of the others.
    """
    find_op("_np_sum")  # which has them all listed
    module: str = namespace["__name__"]
    names: Sequence[str] = source.__all__
    operators = {x.call: key for key, x in reversed(FUNCTIONS.items())}
    operators |= {x.call: key for key, x in FUNCTIONS.items() if key.startswith("_np")}
    for name in names:
        eager = getattr(source, name)
        if isinstance(eager, ModuleType):
            continue
        if name in namespace:
            described(namespace[name], namespace[name].__name__, module, eager)
        elif not isinstance(eager, FunctionType):
            namespace[name] = eager
        elif eager in operators:
            function = _on_symbols(name, operators[eager], eager)
            namespace[name] = described(function, name, module, eager)
    namespace["__all__"] = [name for name in names if name in namespace]

    def absent(name: str) -> object:
        cause = "; it has no form in a graph, so it cannot be exported" * (name in names)
        raise AttributeError(f"module {module!r} has no attribute {name!r}{cause}")

    return absent
