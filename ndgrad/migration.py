"""Running MXNet programs unedited: `import mxnet` can be made to give ndgrad."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from ndgrad.core.errors import MXNetError

_GUIDE = "docs/migration.md in ndgrad's repository lists what is absent and what to use instead"
_SHORT_NAMES = {"nd": "ndarray", "init": "initializer", "kv": "kvstore"}
# Files of MXNet whose names scripts import, and whose contents the package around them exports.
_MERGED = re.compile(
    r"(?<=\.nn)\.(basic_layers|conv_layers)$|(?<=\.rnn)\.rnn_(cell|layer)$|(?<=\.io)\.io$"
)
# The packages whose unknown members are taken for parts of MXNet.
_PACKAGES = re.compile(r"ndgrad(\.io|\.gluon(\.(contrib|nn|rnn|data|data\.vision))?)?")


class AbsentAttributeError(MXNetError, AttributeError):
    """A part of MXNet that ndgrad does not have was asked for."""


class AbsentModuleError(MXNetError, ImportError):
    """A module of MXNet that ndgrad does not have was imported."""


def absent_part(name: str) -> AbsentAttributeError:
    return AbsentAttributeError(f"ndgrad has no {name!r}. {_GUIDE}")


def explain_absent_parts(module: str) -> None:
    """Make a module's unknown attributes point to the migration page."""

    def refuse(name: str) -> None:
        raise absent_part(f"{module.removeprefix('ndgrad.')}.{name}")

    vars(sys.modules[module])["__getattr__"] = refuse


class _AbsentModules:
    """The last finder to be asked, which explains what no other has found in ndgrad."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        parent = name.rpartition(".")[0]
        # Tools such as pytest probe other folders under the same name, and expect no error.
        if _PACKAGES.fullmatch(parent) and path is getattr(sys.modules.get(parent), "__path__", ()):
            # Not a ModuleNotFoundError, which `from mxnet import sym` would swallow and reword.
            raise AbsentModuleError(str(absent_part(name.removeprefix("ndgrad."))))


sys.meta_path.append(_AbsentModules())


class _MxnetAlias:
    """Finds and loads `mxnet.*` as the very same modules as `ndgrad.*`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] == "mxnet" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a placeholder, which `exec_module` replaces."""

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        parts = name.split(".")[1:]
        parts[:1] = [_SHORT_NAMES.get(part, part) for part in parts[:1]]
        own = _MERGED.sub("", ".".join(["ndgrad", *parts]))
        try:
            sys.modules[name] = importlib.import_module(own)
        except ModuleNotFoundError as error:
            if error.name != own:
                raise
            raise AbsentModuleError(str(absent_part(own.removeprefix("ndgrad.")))) from None


def alias_as_mxnet() -> None:
    """From now on in this process, make `import mxnet` and its submodules give ndgrad."""
    if sys.modules.get("mxnet", sys.modules["ndgrad"]) is not sys.modules["ndgrad"]:
        raise MXNetError("alias_as_mxnet: the real MXNet has already been imported")
    if not any(isinstance(finder, _MxnetAlias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _MxnetAlias())
