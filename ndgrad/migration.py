"""The way to make `import mxnet` give ndgrad, and the errors for what MXNet had and we lack."""

from __future__ import annotations

import sys

from ndgrad.core.critical import import_late
from ndgrad.core.errors import MXNetError

_GUIDE = "docs/migration.md in ndgrad's repository lists what is absent and what to use instead"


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


def alias_as_mxnet() -> None:
    """From now on, make `import mxnet` give ndgrad, in this process and in workers that it spawns.

    It also sets what code written against MXNet's insides expects: `__version__` is "1.9.1", names
    are found under MXNet's module paths, and NumPy has `np.float` and its other old aliases again.
    """
    if sys.modules.get("mxnet", sys.modules["ndgrad"]) is not sys.modules["ndgrad"]:
        raise MXNetError("alias_as_mxnet: the real MXNet has already been imported")
    import_late("ndgrad.compat.alias").activate()
