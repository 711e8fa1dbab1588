"""The functions of symbols, made from the operators' schemas."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Collection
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
This adds the operator to a graph: it takes symbols for its array inputs, and returns a symbol. An
input that is needed and left out becomes a new variable, such as "fc1_weight". There is no `out`.
"""
_OWN_ARGS = """\
    name: The operator's name in the graph. By default it gets a numbered one.
    attr: Further attributes, such as `{"lr_mult": "0.1"}`, which the new variables get too.
"""
_CTX = "    ctx: Has no effect: a graph runs on the device to which it is bound.\n"
_SECTION = re.compile(r"^(?=(?:Args|Returns|Raises|Examples):$)", re.MULTILINE)
_ENTRY = re.compile(r"^    \**(\w+):.*\n(?:        .*\n)*", re.MULTILINE)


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
        function.__signature__ = signature = _signature(op)  # type: ignore[attr-defined]
        function.__doc__ = _docstring(inspect.getdoc(op.function) or "", signature.parameters)
    return function


def _docstring(of_arrays: str, parameters: Collection[str]) -> str:
    """That of the operator on arrays, with a symbol's arguments and without the examples."""
    introduction, *rest = _SECTION.split(of_arrays + "\n")
    sections = {text.partition(":")[0]: text.strip() for text in rest}
    entries = [
        _CTX if entry[1] == "ctx" else entry[0]
        for entry in _ENTRY.finditer(sections.pop("Args", "") + "\n")
        if entry[1] in parameters and entry[1] != "name"
    ]
    sections.pop("Examples", None)
    parts = introduction, _USAGE, "".join(["Args:\n", *entries, _OWN_ARGS]), *sections.values()
    return "\n\n".join(part.strip() for part in parts)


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
    """List in a module the operators of `source`, or else all whose names start with `prefix`.

    It gives the module's `__getattr__`, which makes each function at its first use, and also finds
    the operators that are not listed, such as those that users register.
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
    if source is not None:
        names = {name for name in (*names, *getattr(source, "__all__", ())) if name in vars(source)}
    names.discard("onehot_encode")  # which only writes to `out`
    names = {name for name in names if name.startswith("_") == private and operator_for(name)}
    own = (key for key, x in namespace.items() if isinstance(x, FunctionType) and x is not mirror)
    names.update(namespace.get("__all__", ()), (key for key in own if not key.startswith("_")))
    namespace["__all__"] = sorted(names)
    namespace["__dir__"] = lambda: sorted({*namespace, *names})
    return find
