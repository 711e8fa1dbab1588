"""The switches between `nd`'s and NumPy's conventions, and small helpers that MXNet keeps there."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

from ndgrad.core.context import Context, gpu_memory_info, num_gpus
from ndgrad.core.errors import InvalidValueError
from ndgrad.core.numpy_mode import (
    is_np_array,
    is_np_shape,
    np_array,
    np_shape,
    reset_np,
    set_np,
    set_np_shape,
    use_np,
    use_np_array,
    use_np_shape,
)

__all__ = [
    "get_cuda_compute_capability", "get_gpu_count", "get_gpu_memory", "getenv", "is_np_array",
    "is_np_shape", "np_array", "np_shape", "reset_np", "set_module", "set_np", "set_np_shape",
    "setenv", "use_np", "use_np_array", "use_np_shape",
]  # fmt: skip

T = TypeVar("T")

get_gpu_count = num_gpus


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """The free and the total memory of a GPU, in bytes.

    Args:
        gpu_dev_id: The number of the GPU, from 0.
    """
    return gpu_memory_info(gpu_dev_id)


def get_cuda_compute_capability(ctx: Context) -> int:
    """A GPU's compute capability as one number, such as 90 for 9.0.

    Args:
        ctx: The GPU, such as `mx.gpu(0)`.
    """
    if ctx.device_type != "gpu":
        raise InvalidValueError(f"get_cuda_compute_capability: {ctx} is not a GPU")
    return int(ctx._backend.run(lambda xp: xp.cuda.Device().compute_capability))


def getenv(name: str) -> str | None:
    """The value of an environment variable, or None if it is not set.

    Args:
        name: The variable's name.
    """
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set or remove an environment variable of this process.

    Args:
        name: The variable's name.
        value: Its new value, or None to remove it.
    """
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def set_module(module: str | None) -> Callable[[T], T]:
    """A decorator that sets `__module__`, under which a function or class is shown.

    Args:
        module: The module's name. None changes nothing.
    """

    def move(definition: T) -> T:
        if module is not None:
            definition.__module__ = module
        return definition

    return move
