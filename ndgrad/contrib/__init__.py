"""What MXNet keeps in `mx.contrib`. Each part is imported on first use."""

from types import ModuleType

from ndgrad.core.critical import import_late
from ndgrad.migration import absent_part

_HOMES = {
    "amp": "contrib.amp", "nd": "ndarray.contrib", "ndarray": "ndarray.contrib",
    "onnx": "contrib.onnx", "sym": "symbol.contrib", "symbol": "symbol.contrib",
    "text": "contrib.text",
}  # fmt: skip

__all__ = ["amp", "nd", "ndarray", "onnx", "sym", "symbol", "text"]


def __getattr__(name: str) -> ModuleType:
    if name not in _HOMES:
        raise absent_part(f"contrib.{name}")
    return import_late(f"ndgrad.{_HOMES[name]}")
