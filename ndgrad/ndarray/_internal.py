"""`nd._internal`: the registry's functions under the names that begin with an underscore."""

from ndgrad.operator.registry import FUNCTIONS
from ndgrad.operator.routes import Kernel


def __getattr__(name: str) -> Kernel:
    if not name.startswith("_") or name not in FUNCTIONS:
        raise AttributeError(f"ndgrad has no operator nd._internal.{name}")
    return FUNCTIONS[name].call


def __dir__() -> list[str]:
    return [name for name in FUNCTIONS if name.startswith("_")]
