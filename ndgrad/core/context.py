"""Devices, and the default one."""

from __future__ import annotations

import operator
import threading
from typing import Any, ClassVar

from ndgrad.core.backend import CARDS, HOST, Backend, card, count_cards
from ndgrad.core.errors import InvalidTypeError, InvalidValueError

_TYPE_IDS = {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Context] = []


_defaults = _Defaults()


class _WithDefault(type):
    @property
    def default_ctx(cls) -> Context:
        """`current_context()`. Setting it changes this thread's default."""
        return current_context()

    @default_ctx.setter
    def default_ctx(cls, ctx: Context) -> None:
        _defaults.stack[-1:] = [as_context(ctx)]


class Context(metaclass=_WithDefault):
    """A device on which arrays live. `with ctx:` makes it this thread's default.

    `mx.cpu()` and `mx.gpu()` are the usual ways to get one. The inputs of an operator must be on
    one device, and `as_in_context` moves an array to another. `Context.default_ctx` reads or sets
    this thread's default.

    Args:
        device_type: "cpu", "gpu", "cpu_pinned" or "cpu_shared". The last two are ordinary host
            memory. Given a `Context`, it returns that one, and `device_id` is not used.
        device_id: The device's number among those of its type, from 0.

    Attributes:
        device_type: The type, as a string.
        device_id: The number.
        devstr2type: The code of each type, by its name.
        devtype2str: The name of each type, by its code.

    Examples:
        >>> with mx.cpu(1):
        ...     mx.nd.ones(2).context
        cpu(1)
    """

    device_type: str
    device_id: int
    devstr2type: ClassVar = dict(_TYPE_IDS)
    devtype2str: ClassVar = {number: name for name, number in _TYPE_IDS.items()}
    # One object to a device, so that the dispatcher can compare by identity.
    _instances: ClassVar[dict[tuple[str, int], Context]] = {}

    def __new__(cls, device_type: str | Context, device_id: int = 0) -> Context:
        if isinstance(device_type, Context):
            return device_type
        key = device_type, operator.index(device_id)
        if key not in cls._instances:
            if device_type not in _TYPE_IDS or device_id < 0:
                raise InvalidValueError(
                    f"Context: there is no device {device_type}({device_id}); "
                    f"the types are {', '.join(_TYPE_IDS)}"
                )
            created = super().__new__(cls)
            created.device_type, created.device_id = key
            cls._instances.setdefault(key, created)
        return cls._instances[key]

    @property
    def device_typeid(self) -> int:
        """The type's code: 1 for "cpu", 2 for "gpu", 3 for "cpu_pinned", 5 for "cpu_shared"."""
        return _TYPE_IDS[self.device_type]

    @property
    def _backend(self) -> Backend:
        return card(self.device_id) if self.device_type == "gpu" else HOST

    def empty_cache(self) -> None:
        """Hand the unused blocks of a GPU's memory pool back to the driver. A CPU has no pool."""
        if self.device_type == "gpu":
            self._backend.run(lambda xp: xp.get_default_memory_pool().free_all_blocks())

    def __enter__(self) -> Context:
        _defaults.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack.pop()

    def __reduce__(self) -> tuple[Any, ...]:
        return Context, (self.device_type, self.device_id)

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"


def cpu(device_id: int = 0) -> Context:
    """Return the context of the CPU.

    Args:
        device_id: Any number from 0. All share the host's memory and cores but count as different
            devices, so code for several GPUs can be tried without any.
    """
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Return a CPU context for code that asks for pinned memory.

    Its memory is not really pinned. Its arrays can be used together with those on `cpu(device_id)`.

    Args:
        device_id: Any number from 0.
    """
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """Return the context of an NVIDIA GPU.

    It needs no GPU. Making an array on it raises an `MXNetError` if CuPy or the GPU is missing.

    Args:
        device_id: The GPU's number among those that CUDA shows this process, from 0.
    """
    return Context("gpu", device_id)


CPU = cpu()


def current_context() -> Context:
    """Return the device on which this thread makes arrays when no `ctx` is given.

    It is `cpu(0)`, unless a `with ctx:` block or `Context.default_ctx` has set another.
    """
    return _defaults.stack[-1] if _defaults.stack else CPU


def as_context(ctx: Context | None) -> Context:
    if ctx is None:
        return current_context()
    if not isinstance(ctx, Context):
        raise InvalidTypeError(f"ctx must be a Context such as mx.cpu(), not {ctx!r}")
    return ctx


def num_gpus() -> int:
    """Return how many GPUs can be used.

    It is 0 without CuPy or a driver. If both are there but CUDA fails, it is 0 with a warning.
    """
    return count_cards()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """Return the free and the total memory of a GPU, in bytes, as the driver reports them.

    Blocks that the memory pool keeps for reuse count as used until `Context.empty_cache()`.

    Args:
        device_id: The GPU's number.
    """
    free, total = card(device_id).run(lambda xp: xp.cuda.runtime.memGetInfo())
    return int(free), int(total)


def waitall() -> None:
    """Wait for the work queued on every card."""
    for backend in list(CARDS.values()):
        backend.synchronize()
