"""Running MXNet programs unedited: `import mxnet` can be made to give ndgrad."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from ndgrad.core.errors import MXNetError

_GUIDE = "docs/migration.md in ndgrad's repository lists what is absent and what to use instead"
_SHORT_NAMES = {"nd": "ndarray", "init": "initializer", "kv": "kvstore"}


class AbsentAttributeError(MXNetError, AttributeError):
    """A part of MXNet that ndgrad does not have was asked for."""


class AbsentModuleError(MXNetError, ImportError):
    """A module of MXNet that ndgrad does not have was imported."""


def absent_part(name: str) -> AbsentAttributeError:
    return AbsentAttributeError(f"ndgrad has no {name!r}. {_GUIDE}")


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
        own = ".".join(
            ["ndgrad", *(_SHORT_NAMES.get(part, part) for part in parts[:1]), *parts[1:]]
        )
        try:
            sys.modules[name] = importlib.import_module(own)
        except ModuleNotFoundError as error:
            if error.name != own:
                raise
            # Not a ModuleNotFoundError, which `from mxnet import sym` would swallow and reword.
            raise AbsentModuleError(f"ndgrad has no counterpart of {name}. {_GUIDE}") from None


def alias_as_mxnet() -> None:
    """From now on in this process, make `import mxnet` and its submodules give ndgrad."""
    if sys.modules.get("mxnet", sys.modules["ndgrad"]) is not sys.modules["ndgrad"]:
        raise MXNetError("alias_as_mxnet: the real MXNet has already been imported")
    if not any(isinstance(finder, _MxnetAlias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _MxnetAlias())
