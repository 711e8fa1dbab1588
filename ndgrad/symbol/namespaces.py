"""The functions of symbols, made from the operators' schemas."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from ndgrad.core.errors import InvalidTypeError
from ndgrad.graph import find_op
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.functions import FunctionOp
from ndgrad.graph.lookup import has_op
from ndgrad.operator.registry import FUNCTIONS
from ndgrad.symbol.symbol import Symbol, compose

SymbolFunction: TypeAlias = Callable[..., Symbol]

_USAGE = """

On symbols: an input that is left out becomes a variable, named after the call's `name`. `attr`
holds further attributes, such as "lr_mult".
"""


@functools.cache
def symbolic(name: str, hint: str, kind: type[Symbol] = Symbol) -> SymbolFunction:
    """The function that applies the operator `name`, and calls its nodes after `hint`."""
    op = find_op(name)
    assert op is not None
    by_position = op.schema.positional if isinstance(op, FunctionOp) else ()
    takes_many = not isinstance(op, FunctionOp) or op.schema.variadic

    def function(*args: object, **kwargs: object) -> Symbol:
        if takes_many:
            return compose(op, hint, args, kwargs, kind)
        named = dict(zip(by_position, args, strict=False))
        if len(named) < len(args) or named.keys() & kwargs.keys():
            raise InvalidTypeError(f"{hint}: it takes {', '.join(by_position)}, each once")
        return compose(op, hint, (), named | kwargs, kind)

    function.__name__ = function.__qualname__ = hint
    function.__module__ = "ndgrad.symbol"
    if isinstance(op, FunctionOp):
        function.__doc__ = (inspect.getdoc(op.function) or "").partition(">>>")[0].strip() + _USAGE
        function.__signature__ = _signature(op)  # type: ignore[attr-defined]
    return function


def _signature(op: FunctionOp) -> inspect.Signature:
    parameter, listed = inspect.Parameter, []
    for each in inspect.signature(op.function).parameters.values():
        if each.name in (*op.schema.inputs, *op.schema.attributes):
            is_many = each.kind is each.VAR_POSITIONAL
            default = None if each.default is each.empty and not is_many else each.default
            note = "Symbol" if each.name in op.schema.inputs else each.annotation
            listed.append(each.replace(default=default, annotation=note))
    listed += [parameter(key, parameter.KEYWORD_ONLY, default=None) for key in ("name", "attr")]
    return inspect.Signature(listed, return_annotation="Symbol")


def mirror(
    namespace: dict[str, Any], source: ModuleType | None, prefix: str, private: bool = False
) -> Callable[[str], SymbolFunction]:
    """List in a module the operators of `source`, and those whose names start with `prefix`.

    It gives the module's `__getattr__`, which makes each function at its first use, and also finds
    the operators that are registered later.
    """

    def operator_for(name: str) -> str | None:
        if has_op(prefix + name):
            return prefix + name
        twin = getattr(source, name, None)
        aliases = (key for key, function in FUNCTIONS.items() if function.call is twin)
        return next(aliases, None) if isinstance(twin, FunctionType) else None

    def find(name: str) -> SymbolFunction:
        if name.startswith("__") or (operator := operator_for(name)) is None:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = function = symbolic(operator, name)
        return function

    known = (key for key in (*FUNCTIONS, *catalogue()) if not key.startswith("_np"))
    names = {key.removeprefix(prefix) for key in known if key.startswith(prefix)}
    names.update(getattr(source, "__all__", ()))
    names = {name for name in names if name.startswith("_") == private and operator_for(name)}
    own = (key for key, x in namespace.items() if isinstance(x, FunctionType) and x is not mirror)
    names.update(namespace.get("__all__", ()), (key for key in own if not key.startswith("_")))
    namespace["__all__"] = sorted(names)
    namespace["__dir__"] = lambda: sorted({*namespace, *names})
    return find
