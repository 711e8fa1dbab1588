"""What deep learning needs beside `mx.np`; also `ndgrad.npx`."""

from types import ModuleType as _Module

from ndgrad.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from ndgrad.core import numpy_mode
from ndgrad.core.context import waitall
from ndgrad.core.critical import import_late as _import_late
from ndgrad.core.numpy_mode import *
from ndgrad.numpy_extension import graph_forms as graph_forms
from ndgrad.numpy_extension import operators, random
from ndgrad.numpy_extension.files import load, save
from ndgrad.numpy_extension.operators import *
from ndgrad.numpy_extension.random import seed

__all__ = [
    "Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "load", "num_gpus",
    "random", "save", "seed", "waitall",
]  # fmt: skip
__all__ += numpy_mode.__all__
__all__ += operators.__all__


def __getattr__(name: str) -> _Module:
    if name != "image":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _import_late(f"{__name__}.image")
