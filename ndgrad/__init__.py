"""MXNet's imperative NDArray framework on NumPy, SciPy and CuPy: `import ndgrad as mx`."""

import sys
from typing import TYPE_CHECKING, Any

from ndgrad import autograd, base, context, ndarray, operator, random, sparse
from ndgrad import ndarray as nd
from ndgrad.context import Context, cpu, cpu_pinned, current_context, gpu
from ndgrad.core.critical import import_late as _import_late
from ndgrad.core.errors import MXNetError, StorageFallbackWarning
from ndgrad.core.threads import get_num_threads, set_num_threads
from ndgrad.migration import absent_part, alias_as_mxnet

__version__ = "0.1.0"

__all__ = [
    "AttrScope", "Context", "MXNetError", "StorageFallbackWarning", "alias_as_mxnet", "attribute",
    "autograd", "base", "callback", "context", "contrib", "cpu", "cpu_pinned",
    "current_context", "engine", "executor", "get_num_threads", "gluon", "gpu", "image", "img",
    "init", "initializer", "io", "jit", "kv", "kvstore", "log", "lr_scheduler", "metric", "mod",
    "model", "module", "mon", "monitor", "name", "nd", "ndarray", "np", "npx", "numpy",
    "numpy_extension", "onnx", "operator", "optimizer", "profiler", "random", "recordio",
    "registry", "rnd", "rnn", "runtime", "set_num_threads", "sparse", "sym", "symbol", "test_utils",
    "util", "visualization", "viz",
]  # fmt: skip

# Where the names are that are not those of submodules.
_HOMES = {
    "AttrScope": "attribute:AttrScope", "executor": "symbol.executor", "img": "image",
    "init": "initializer", "jit": "compiler:jit", "kv": "kvstore", "mod": "module",
    "mon": "monitor", "np": "numpy", "npx": "numpy_extension", "rnd": "random", "sym": "symbol",
    "viz": "visualization",
}  # fmt: skip

sys.modules[f"{__name__}.nd"] = nd

if TYPE_CHECKING:
    from ndgrad import (
        attribute,
        callback,
        contrib,
        engine,
        gluon,
        image,
        initializer,
        io,
        kvstore,
        log,
        lr_scheduler,
        metric,
        model,
        module,
        monitor,
        name,
        numpy,
        numpy_extension,
        onnx,
        optimizer,
        profiler,
        recordio,
        registry,
        rnn,
        runtime,
        symbol,
        test_utils,
        util,
        visualization,
    )
    from ndgrad import image as img
    from ndgrad import initializer as init
    from ndgrad import kvstore as kv
    from ndgrad import module as mod
    from ndgrad import monitor as mon
    from ndgrad import numpy as np
    from ndgrad import numpy_extension as npx
    from ndgrad import random as rnd
    from ndgrad import symbol as sym
    from ndgrad import visualization as viz
    from ndgrad.attribute import AttrScope
    from ndgrad.compiler import jit
    from ndgrad.symbol import executor
else:

    def __getattr__(name: str) -> Any:
        """The larger parts are imported on first use, which keeps `import ndgrad` quick."""
        if name not in __all__:
            raise absent_part(name)
        path, _, member = _HOMES.get(name, name).partition(":")
        found = _import_late(f"{__name__}.{path}")
        globals()[name] = getattr(found, member) if member else found
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
