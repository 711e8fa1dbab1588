"""MXNet's imperative NDArray framework on NumPy, SciPy and CuPy: `import ndgrad as mx`."""

import sys

from ndgrad import (
    autograd,
    base,
    context,
    lr_scheduler,
    ndarray,
    operator,
    optimizer,
    random,
    sparse,
)
from ndgrad import ndarray as nd
from ndgrad.context import Context, cpu, cpu_pinned, current_context, gpu
from ndgrad.core.errors import MXNetError, StorageFallbackWarning
from ndgrad.core.threads import get_num_threads, set_num_threads

__version__ = "0.1.0"

sys.modules[f"{__name__}.nd"] = nd

__all__ = [
    "Context",
    "MXNetError",
    "StorageFallbackWarning",
    "autograd",
    "base",
    "context",
    "cpu",
    "cpu_pinned",
    "current_context",
    "get_num_threads",
    "gpu",
    "lr_scheduler",
    "nd",
    "ndarray",
    "operator",
    "optimizer",
    "random",
    "set_num_threads",
    "sparse",
]
