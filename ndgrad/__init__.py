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
    "Context", "MXNetError", "StorageFallbackWarning", "alias_as_mxnet", "autograd", "base",
    "context", "cpu", "cpu_pinned", "current_context", "get_num_threads", "gluon", "gpu", "init",
    "initializer", "io", "kv", "kvstore", "lr_scheduler", "metric", "nd", "ndarray", "operator",
    "optimizer", "profiler", "random", "set_num_threads", "sparse", "test_utils",
]  # fmt: skip

sys.modules[f"{__name__}.nd"] = nd

if TYPE_CHECKING:
    from ndgrad import (
        gluon,
        initializer,
        io,
        kvstore,
        lr_scheduler,
        metric,
        optimizer,
        profiler,
        test_utils,
    )
    from ndgrad import initializer as init
    from ndgrad import kvstore as kv
else:

    def __getattr__(name: str) -> Any:
        """The larger parts are imported on first use, which keeps `import ndgrad` quick."""
        if name not in __all__:
            raise absent_part(name)
        module = {"init": "initializer", "kv": "kvstore"}.get(name, name)
        globals()[name] = _import_late(f"{__name__}.{module}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
