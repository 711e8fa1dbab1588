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
        return _TYPE_IDS[self.device_type]

    @property
    def _backend(self) -> Backend:
        return card(self.device_id) if self.device_type == "gpu" else HOST

    def empty_cache(self) -> None:
        """Hand the unused blocks of a GPU's memory pool back to the driver."""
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
    """The host. Different ids share its memory and cores, but count as different devices."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """The host, under the name that MXNet's data loaders use."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A CUDA card. Naming one always works; allocating on it needs CuPy and the card."""
    return Context("gpu", device_id)


CPU = cpu()


def current_context() -> Context:
    """Where arrays are made when no `ctx` is given."""
    return _defaults.stack[-1] if _defaults.stack else CPU


def as_context(ctx: Context | None) -> Context:
    if ctx is None:
        return current_context()
    if not isinstance(ctx, Context):
        raise InvalidTypeError(f"ctx must be a Context such as mx.cpu(), not {ctx!r}")
    return ctx


def num_gpus() -> int:
    """How many cards can be used: 0 without CuPy or a driver, and with a warning if CUDA fails."""
    return count_cards()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and the total bytes of a card."""
    free, total = card(device_id).run(lambda xp: xp.cuda.runtime.memGetInfo())
    return int(free), int(total)


def waitall() -> None:
    """Wait for the work queued on every card."""
    for backend in list(CARDS.values()):
        backend.synchronize()
