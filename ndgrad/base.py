"""`MXNetError`, and the types and folders that MXNet keeps beside it."""

import os
import sys
from collections.abc import Callable

import numpy as np

from ndgrad.core.errors import MXNetError, UnsupportedError

__all__ = [
    "MXNetError", "NotImplementedForSymbol", "NotSupportedForSparseNDArray", "data_dir",
    "data_dir_default", "integer_types", "numeric_types", "py_str", "string_types",
]  # fmt: skip

integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
string_types = (str,)


class _Unavailable(UnsupportedError):
    _kind: str

    def __init__(self, function: Callable[..., object], alias: str | None, *args: object) -> None:
        super().__init__(function, alias, *args)
        self.function, self.alias = function.__name__, alias

    def __str__(self) -> str:
        spelled = f" ({self.alias})" if self.alias else ""
        return f"{self.function}{spelled} is not available for {self._kind}"


class NotImplementedForSymbol(_Unavailable):
    """A method, which may be written as the operator `alias`, needs values that a symbol lacks."""

    _kind = "a Symbol"


class NotSupportedForSparseNDArray(_Unavailable):
    """A method, which may be written as the operator `alias`, needs a dense array."""

    _kind = "a sparse array"


def py_str(x: bytes) -> str:
    """Decode bytes as text.

    Args:
        x: Bytes in UTF-8.
    """
    return x.decode()


def data_dir_default() -> str:
    """Where models and datasets are kept unless `MXNET_HOME` is set."""
    if sys.platform == "win32":
        return os.path.join(os.environ["APPDATA"], "mxnet")
    return os.path.expanduser(os.path.join("~", ".mxnet"))


def data_dir() -> str:
    """Where models and datasets are kept: `MXNET_HOME`, or `~/.mxnet`."""
    return os.environ.get("MXNET_HOME", data_dir_default())
