"""Finding MXNet's names in Python source, by following its imports."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from ndgrad.compat.check.findings import Finding, Place, notes_on
from ndgrad.compat.layout import mxnet_modules

_ABSENT = object()
_FOREIGN = ""  # what a name stands for that was imported from another library
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@functools.cache
def _resolve(path: str) -> object:
    """What ndgrad has at a dotted path. None if that is inside a value, where we do not look."""
    parent, _, name = path.rpartition(".")
    if not parent:
        return importlib.import_module(name)
    holder = _resolve(parent)
    if not (inspect.ismodule(holder) or inspect.isclass(holder)):
        return _ABSENT if holder is _ABSENT else None
    with contextlib.suppress(AttributeError, ImportError):
        return getattr(holder, name)
    if inspect.ismodule(holder) and holder.__name__.startswith(("ndgrad", "mxnet")):
        with contextlib.suppress(ImportError):
            return importlib.import_module(path)
    return _ABSENT


def _first_absent(path: str) -> str:
    parent = path.rpartition(".")[0]
    return _first_absent(parent) if _resolve(parent) is _ABSENT else path


@functools.cache
def _absent_methods() -> dict[str, str]:
    """Methods that we lack, and whose names are unlikely to be those of anything else."""
    members = [
        f"{path}.{name}"
        for path, module in mxnet_modules().items()
        for name in module.owns
        if "." in name and _resolve(f"{path}.{name.partition('.')[0]}") is not _ABSENT
    ]
    present = {path.rpartition(".")[2] for path in members if _resolve(path) is not _ABSENT}
    named = {path.rpartition(".")[2]: path for path in members}
    return {name: path for name, path in named.items() if "_" in name and name not in present}


def _unknown_keywords(function: object, call: ast.Call) -> list[str]:
    try:
        known = inspect.signature(function).parameters  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return []
    if any(each.kind is each.VAR_KEYWORD for each in known.values()):
        return []
    return [each.arg for each in call.keywords if each.arg and each.arg not in known]


def _text(value: ast.expr) -> str:
    """An argument as a graph file would spell it, where the source shows that."""
    if isinstance(value, ast.Constant):
        return str(value.value)
    return value.attr if isinstance(value, ast.Attribute) and value.attr == "float16" else "?"


class _Reader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.cell: Place = ()
        self._names: dict[str, str] = {}  # the dotted path that each variable stands for
        self._uses_mxnet = False
        self._functions: list[tuple[_Function, dict[str, str], Place]] = []

    def read(self, code: str | bytes) -> None:
        with warnings.catch_warnings(action="ignore"):  # of invalid escapes, for instance
            self.visit(ast.parse(code))

    def finish(self) -> list[Finding]:
        """Read the functions' bodies, which see the names that are bound after them too."""
        for function, outer, self.cell in self._functions:  # noqa: B020 (it grows meanwhile)
            parameters = [x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)]
            self._names = {name: path for name, path in outer.items() if name not in parameters}
            if getattr(function, "name", "") == "hybrid_forward" and len(function.args.args) > 1:
                self._bind(function.args.args[1].arg, "mxnet.nd")
            elif "F" in parameters and self._uses_mxnet:
                self._bind("F", "mxnet.nd")
            for statement in function.body if isinstance(function.body, list) else [function.body]:
                self.visit(statement)
        return self.findings

    def _bind(self, name: str, path: str) -> None:
        is_mxnet = path.partition(".")[0] == "mxnet"
        self._names[name] = path if is_mxnet else _FOREIGN
        self._uses_mxnet |= is_mxnet

    def _path(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
            parent = self._path(node.value)
            return parent and f"{parent}.{node.attr}"
        return self._names.get(node.id) if isinstance(node, ast.Name) else None

    def _look_up(self, line: int, path: str) -> None:
        if path.partition(".")[0] == "mxnet" and _resolve(path) is _ABSENT:
            self.findings.append(Finding((*self.cell, line), "absent", _first_absent(path)))

    def visit_Import(self, node: ast.Import) -> None:
        for each in node.names:
            self._look_up(each.lineno, each.name)
            top = each.name.partition(".")[0]
            self._bind(each.asname or top, each.name if each.asname else top)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for each in node.names:
            if each.name != "*":
                self._look_up(each.lineno, f"{module}.{each.name}")
                self._bind(each.asname or each.name, f"{module}.{each.name}")
                continue
            self._look_up(each.lineno, module)
            for name in mxnet_modules()[module].star if module in mxnet_modules() else ():
                origin = mxnet_modules()[module].borrows.get(name)
                is_mxnet = origin is None or origin.module.startswith("mxnet")
                self._bind(name, f"{module}.{name}" if is_mxnet else _FOREIGN)

    def _visit_function(self, node: _Function) -> None:
        for part in node.args, *getattr(node, "decorator_list", ()):
            self.visit(part)
        self._names.pop(getattr(node, "name", ""), None)
        self._functions.append((node, self._names, self.cell))

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_function

    def _visit_scope(self, node: ast.AST) -> None:
        """A class or a comprehension. A method does not see the names of its class."""
        outer, waiting = self._names, len(self._functions)
        self._names = dict(outer)
        for generator in getattr(node, "generators", ()):
            self.visit(generator.iter)
            self.visit(generator.target)
        self.generic_visit(node)
        if isinstance(node, ast.ClassDef):
            self._functions[waiting:] = [(f, outer, at) for f, _, at in self._functions[waiting:]]
            outer.pop(node.name, None)
        self._names = outer

    visit_ClassDef = visit_ListComp = visit_SetComp = _visit_scope
    visit_DictComp = visit_GeneratorExp = _visit_scope

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        path = self._path(node.value)
        for target in node.targets:
            self.visit(target)
            if isinstance(target, ast.Name) and path is not None:
                self._bind(target.id, path)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self._names.pop(node.id, None)
        elif path := self._path(node):
            self._look_up(node.lineno, path)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and (path := self._path(node)):
            self._look_up(node.lineno, path)
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        place, path = (*self.cell, node.lineno), self._path(node.func)
        arguments: dict[object, str] = dict(enumerate(map(_text, node.args)))
        arguments |= {each.arg: _text(each.value) for each in node.keywords}
        if path:
            self.findings += notes_on(place, path.rpartition(".")[2], arguments)
            for keyword in _unknown_keywords(_resolve(path), node):
                self.findings.append(Finding(place, "absent", f"{path}({keyword}=...)"))
        elif path is None and isinstance(node.func, ast.Attribute) and self._uses_mxnet:
            self.findings += notes_on(place, f".{node.func.attr}", arguments)
            if node.func.attr in _absent_methods():
                self.findings.append(Finding(place, "absent", _absent_methods()[node.func.attr]))


def in_script(path: Path) -> Iterator[Finding]:
    reader = _Reader()
    reader.read(path.read_bytes())
    yield from reader.finish()


def in_notebook(path: Path) -> Iterator[Finding]:
    reader = _Reader()
    match json.loads(path.read_bytes()):
        case {"cells": list(cells)}:
            pass
        case _:
            raise ValueError("it is not a notebook of format 4")
    for number, cell in enumerate(cells, 1):
        match cell:
            case {"cell_type": "code", "source": str() | list() as lines}:
                reader.cell = (number,)
                try:
                    reader.read(re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", "".join(map(str, lines))))
                except SyntaxError as error:
                    yield Finding((number, error.lineno or 1), "unreadable", error.msg)
    yield from reader.finish()
