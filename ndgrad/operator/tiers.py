"""Handing a portable kernel's work to a tuned one, and computing float16 in float32."""

from __future__ import annotations

import enum
import functools
import importlib
import importlib.util
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, Final, cast

import numpy as np

from ndgrad.core.allocator import LARGE, writable_alias
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.critical import import_late
from ndgrad.core.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from ndgrad.core.errors import InvalidValueError, warn
from ndgrad.operator.backward import Kept
from ndgrad.operator.routes import K, Kernel

CHOICES = ("auto", "portable", "tuned")  # "tuned" also hands over small arrays


class Declined(enum.Enum):
    """What a tuned kernel returns to leave the work to the portable one."""

    DECLINED = enum.auto()


DECLINED: Final = Declined.DECLINED


class _Settings:
    kernels = os.environ.get("NDGRAD_KERNELS") or "auto"


class _Tally(threading.local):
    tuned_calls = 0


settings, tally = _Settings(), _Tally()
if settings.kernels not in CHOICES:
    raise InvalidValueError(f"NDGRAD_KERNELS is {settings.kernels!r}, not one of {CHOICES}")


class _Numba:
    _works: bool | None = None

    def works(self) -> bool:
        if self._works is None and importlib.util.find_spec("numba") is None:
            self._works = False
        if self._works is None:
            try:
                import_late("numba")
                import_late("numpy.ma")  # or Numba would, outside a critical section
                import_late("ndgrad.operator.cpu.runtime.sharing")
            except Exception as error:  # as after an upgrade of NumPy
                self._works = False
                warn(f"Numba cannot be used, so ndgrad runs on slower NumPy kernels: {error}")
            else:
                self._works = True
        return self._works


_numba = _Numba()


def tier_available(tier: str) -> bool:
    return tier == "cuda" or (tier == "cpu" and _numba.works())


TUNABLE: list[tuple[str, str, str]] = []  # the tier, module and name that each is expected under
TUNED: dict[tuple[str, str], Kernel] = {}  # by module and name, once that is imported


def tuned(kernel: K) -> K:
    """Mark the other end of a `tunable`."""
    TUNED[kernel.__module__, kernel.__name__] = kernel
    return kernel


@functools.cache
def tuned_kernel(tier: str, module: str, name: str) -> Kernel | None:
    """None if this tier cannot be used. A kernel that is declared and missing is a KeyError."""
    if not tier_available(tier):
        return None
    return TUNED[import_late(f"ndgrad.operator.{tier}.{module}").__name__, name]


def _plain(xp: Xp, buffer: Buffer) -> Buffer:
    """Contiguous, and not marked read-only, which to Numba would be another type."""
    flags = buffer.flags
    if not flags.c_contiguous:
        return xp.ascontiguousarray(buffer)
    return buffer if xp is not np or flags.writeable else writable_alias(buffer)


def tunable(
    *, cpu: str | None = None, cuda: str | None = None, by: str = "x", least: int = LARGE
) -> Callable[[K], K]:
    """Let the `@tuned` function of the same name, in these modules of the tiers, do the work.

    The tuned function takes the same positional arguments, with dense arrays made contiguous, and
    may return `DECLINED` to decline. On the host it is tried only if the argument named `by`
    has `least` entries, so that small arrays never wait for a compile. It never sees an empty one.
    """

    def decorate(portable: K) -> K:
        name = portable.__name__.lstrip("_")
        position = list(inspect.signature(portable).parameters).index(by)
        modules = {tier: module for tier, module in (("cpu", cpu), ("cuda", cuda)) if module}
        TUNABLE.extend((tier, module, name) for tier, module in modules.items())

        @functools.wraps(portable)
        def choose(*args: Any) -> Any:
            xp, size = args[0], args[position].size
            if size < least and xp is np and settings.kernels != "tuned":
                return portable(*args)
            tier = "cpu" if xp is np else backend_of(xp).tier
            usable = size and settings.kernels != "portable" and tier in modules
            if usable and (kernel := tuned_kernel(tier, modules[tier], name)):
                result = kernel(*[_plain(xp, x) if isinstance(x, xp.ndarray) else x for x in args])
                if result is not DECLINED:
                    tally.tuned_calls += 1
                    return result
            return portable(*args)

        return cast(K, choose)

    return decorate


def statistics_dtype(xp: Xp, dtype: DType) -> DType:
    """That of a layer's sums: float64, except on a card for narrower data. Most run it slowly."""
    return FLOAT32 if dtype != FLOAT64 and backend_of(xp).tier == "cuda" else FLOAT64


def widened(kernel: K) -> K:
    """Run a kernel in float32 when it is given float16, and narrow its float32 results again."""

    @functools.wraps(kernel)
    def run(*args: Any) -> Any:
        for arg in args:
            if _dtype(arg[0] if type(arg) is list and arg else arg) is FLOAT16:
                return _recast(kernel(*_recast(args, FLOAT16, FLOAT32)), FLOAT32, FLOAT16)
        return kernel(*args)

    return cast(K, run)


def _dtype(value: Any) -> DType | None:
    return value.dtype if hasattr(value, "astype") else None


def _recast(value: Any, old: DType, new: DType) -> Any:
    if type(value) is Kept:
        return Kept(_recast(value.result, old, new), value.extra)
    if type(value) in (list, tuple):
        return type(value)(_recast(item, old, new) for item in value)
    return value.astype(new) if _dtype(value) is old else value
