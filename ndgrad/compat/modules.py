"""MXNet's module paths, and the names that each of its modules had from others.

Where ndgrad has a module at the same path, `mxnet.x` is the very same object as `ndgrad.x`. MXNet's
other files get an empty module. Either kind finds what it lacks at that name's home.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import ndgrad
from ndgrad.compat.layout import Module, Origin, mxnet_modules
from ndgrad.migration import AbsentModuleError, absent_part

_ELSEWHERE = {
    "mxnet.contrib.autograd": "ndgrad.compat.old_autograd",
    "mxnet.contrib.io": "ndgrad.compat.loader_iterator",
    "mxnet.error": "ndgrad.compat.error",
    "mxnet.onnx.mx2onnx": "ndgrad.onnx",
}
_ON_DEMAND = ".onnx"  # these import an extra


def _own_module(path: str) -> ModuleType | None:
    """What ndgrad has at one of MXNet's paths, whose parent has been imported."""
    parent_path, _, name = path.rpartition(".")
    parent = sys.modules[parent_path]
    own = _ELSEWHERE.get(path, f"{parent.__name__}.{name}")
    if not own.startswith("ndgrad."):
        return None
    try:
        found = getattr(parent, name, None)
        is_ours = isinstance(found, ModuleType) and found.__name__.startswith("ndgrad.")
        return found if is_ours else importlib.import_module(own)
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("ndgrad."):
            raise
        return None


def _empty_module(path: str) -> ModuleType:
    module = ModuleType(path)
    module.__spec__, module.__path__ = ModuleSpec(path, None, is_package=True), []
    return module


def _holds(module: ModuleType, name: str) -> bool:
    return name in vars(module) or name in vars(module).get("__all__", ())


def _can_lend(origin: Origin) -> bool:
    if origin.module.partition(".")[0] != "mxnet":
        return True
    lender = sys.modules.get(origin.module)
    return lender is not None and (origin.name is None or _holds(lender, origin.name))


def _complete(path: str, recorded: Module) -> None:
    module = sys.modules[path]
    contents = vars(module)
    loans = {
        name: origin
        for name, origin in recorded.borrows.items()
        if not _holds(module, name) and _can_lend(origin)
    }
    otherwise = contents.get("__getattr__")

    # Not among its globals, where `sum` or `slice` would hide the built-in from its own code.
    def borrow(name: str) -> object:
        if name in loans:
            lender = importlib.import_module(loans[name].module)
            return lender if (member := loans[name].name) is None else getattr(lender, member)
        if otherwise is None:
            raise absent_part(f"{path}.{name}".removeprefix("mxnet."))
        return otherwise(name)

    own = contents.get("__all__") or [name for name in contents if not name.startswith("_")]
    star = [name for name in recorded.star if name in loans or name in contents]
    contents.update(__getattr__=borrow, __all__=list(dict.fromkeys([*own, *star])))


class _Finder:
    """Finds the rest of `mxnet.*`: short names such as `nd`, and modules that only ndgrad has."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith("mxnet.") else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a placeholder, which `exec_module` replaces."""

    def exec_module(self, placeholder: ModuleType) -> None:
        path = placeholder.__name__
        parent, _, name = path.rpartition(".")
        found = getattr(sys.modules[parent], name, None)
        if not isinstance(found, ModuleType) and (found := _own_module(path)) is None:
            raise _absent_module(path)
        sys.modules[path] = found


class _LastFinder:
    """`from mxnet.gluon import x` ends by looking for the module `ndgrad.gluon.x`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        parent = sys.modules.get(name.rpartition(".")[0])
        # Tools such as pytest probe other folders under the same name, and expect no error.
        if name.startswith("ndgrad.") and path is getattr(parent, "__path__", ()):
            raise _absent_module(name)


def _absent_module(path: str) -> AbsentModuleError:
    """Not a ModuleNotFoundError, which `from mxnet import x` would swallow and reword."""
    return AbsentModuleError(str(absent_part(path.partition(".")[2])))


def install() -> None:
    recorded = {path: each for path, each in mxnet_modules().items() if _ON_DEMAND not in path}
    sys.modules["mxnet"] = ndgrad
    for path in list(recorded)[1:]:
        sys.modules[path] = _own_module(path) or _empty_module(path)
    for path, each in recorded.items():
        _complete(path, each)
    sys.meta_path.insert(0, _Finder())
    sys.meta_path.append(_LastFinder())
