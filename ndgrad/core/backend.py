"""What differs between NumPy on the host and CuPy on a card."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib.util
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Protocol, TypeAlias, TypeVar, cast

import numpy as np

from ndgrad.core.capture import announce_read
from ndgrad.core.critical import import_late
from ndgrad.core.errors import MXNetError, warn

T = TypeVar("T")
Buffer: TypeAlias = np.ndarray  # or what acts as one: CuPy's array, or a value being recorded


class ArrayFunction(Protocol):
    def __call__(self, *operands: object, **options: object) -> Buffer: ...
    def at(self, target: Buffer, index: object, values: object, /) -> None: ...


class Xp(Protocol):
    """The module `numpy` or `cupy`, or the stand-in that records a gradient."""

    @property
    def ndarray(self) -> type[Buffer]: ...
    @property
    def linalg(self) -> ModuleType: ...
    @property
    def random(self) -> ModuleType: ...
    def __getattr__(self, name: str) -> ArrayFunction: ...
    def __hash__(self) -> int: ...


# Like MXNet, operators give inf and NaN without a warning. NumPy keeps that setting in a context
# variable, and running in a copy of this context is a tenth of the cost of `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
quiet_context = _QUIET.copy

_LEAST_CAPABILITY = 60  # the first with atomic additions of float64
_NO_DEVICE = 100  # cudaErrorNoDevice
_SEED_STEP = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which keeps the cards' seeds apart


class _Scipy:
    """A SciPy, whose submodules are slow to import and so wait until they are used."""

    def __init__(self, package: str) -> None:
        self._package = package

    def __getattr__(self, name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        return import_late(f"{self._package}.{name}")


_HOST_SCIPY = _Scipy("scipy")


class _Seeds:
    shared: int | None = None  # kept for the cards that are not yet in use


seeds = _Seeds()


class Backend:
    """The host: NumPy and SciPy."""

    xp: Xp = np
    tier = "cpu"  # the package under `ndgrad.operator` that holds its tuned kernels

    def __init__(self) -> None:
        self._generator: np.random.Generator | None = None
        self._seed: int | None = None

    @property
    def scipy(self) -> _Scipy:
        """`scipy` or `cupyx.scipy`, with `special`, `sparse` and `linalg`."""
        return _HOST_SCIPY

    @property
    def generator(self) -> np.random.Generator:
        """This device's random generator."""
        if self._generator is None:
            self._generator = self.xp.random.default_rng(self._seed)
        return self._generator

    def seed(self, seed: int | None) -> None:
        self._generator, self._seed = None, seed

    def draw_seed(self) -> int:
        """A seed for another generator, from this device's."""
        return int(self.run(lambda xp: self.generator.random(1).item()) * 2**53)

    def checked_linalg(self) -> contextlib.AbstractContextManager[None]:
        """Within it, `xp.linalg` raises `LinAlgError` as NumPy does. A card then waits to know."""
        return contextlib.nullcontext()

    def run(self, kernel: Callable[..., T], *args: object, **options: object) -> T:
        """`kernel(xp, *args)` on this device."""
        return quiet_context().run(kernel, np, *args, **options)

    def primitive(
        self,
        kernel: Callable[..., Buffer],
        backward: object,
        inputs: Sequence[Buffer],
        *params: object,
    ) -> Buffer:
        """`kernel(xp, *inputs, *params)`, which `create_graph` records as one call."""
        return kernel(self.xp, *inputs, *params)

    def upload(self, values: Buffer) -> Buffer:
        """Host values on this device. On the host it is `values` itself."""
        return values

    def download(self, buffer: Buffer) -> Buffer:
        """A buffer's values on the host. On the host it is `buffer` itself."""
        announce_read()
        return np.asarray(buffer)

    def synchronize(self) -> None:
        """Wait for queued work. The host queues none."""


class CudaBackend(Backend):
    """One card: CuPy."""

    tier = "cuda"

    def __init__(self, device_id: int) -> None:
        super().__init__()
        self.xp, self._scipy, self._errstate = load_cupy()
        self._cuda = load_cupy()[0].cuda
        self.device_id = device_id
        capability = self._cuda.Device(device_id).compute_capability
        if int(capability) < _LEAST_CAPABILITY:
            raise MXNetError(
                f"gpu({device_id}) has compute capability {int(capability) / 10}, and ndgrad needs "
                f"{_LEAST_CAPABILITY / 10} or later"
            )
        self.follow(seeds.shared)

    @property
    def scipy(self) -> _Scipy:
        return self._scipy

    def follow(self, seed: int | None) -> None:
        """Start this card's own stream for a seed that all devices share."""
        self.seed(None if seed is None else (seed + (self.device_id + 1) * _SEED_STEP) % 2**64)

    def checked_linalg(self) -> contextlib.AbstractContextManager[None]:
        return self._errstate(linalg="raise")

    def run(self, kernel: Callable[..., T], *args: object, **options: object) -> T:
        if self._cuda.runtime.getDevice() == self.device_id:
            return quiet_context().run(kernel, self.xp, *args, **options)
        with self._cuda.Device(self.device_id):
            return quiet_context().run(kernel, self.xp, *args, **options)

    def upload(self, values: Buffer) -> Buffer:
        return self.run(lambda xp: xp.asarray(values))  # type: ignore[no-any-return]

    def download(self, buffer: Buffer) -> Buffer:
        announce_read()
        return np.asarray(self.run(lambda xp: xp.asnumpy(buffer)))

    def synchronize(self) -> None:
        self._cuda.Device(self.device_id).synchronize()


class _ThreadDraws(threading.local):
    generator: np.random.Generator | None = None


class _Host(Backend):
    """A thread may take a generator of its own, so that its draws do not depend on timing."""

    _thread = _ThreadDraws()

    @property
    def generator(self) -> np.random.Generator:
        return self._thread.generator or super().generator

    def seed(self, seed: int | None) -> None:
        if self._thread.generator is None:
            super().seed(seed)
        else:
            self.seed_thread(seed)

    def seed_thread(self, seed: int | None) -> None:
        self._thread.generator = np.random.default_rng(seed)


HOST = _Host()
CARDS: dict[int, CudaBackend] = {}  # those in use


def seed_all(seed: int) -> None:
    """Seed the host and every card, each with a stream of its own."""
    seeds.shared = seed
    HOST.seed(seed)
    for backend in list(CARDS.values()):
        backend.follow(seed)


def load_cupy() -> tuple[
    ModuleType, _Scipy, Callable[..., contextlib.AbstractContextManager[None]]
]:
    """CuPy, its SciPy and its `errstate`."""
    return import_late("cupy"), _Scipy("cupyx.scipy"), import_late("cupyx").errstate


@functools.cache
def find_cards() -> tuple[int, str]:
    """How many cards can be used and, if none, why. It warns if CUDA is there and is broken."""
    if importlib.util.find_spec("cupy") is None:
        return 0, "CuPy is missing; install ndgrad with its extra [cuda12] or [cuda13]"
    try:
        runtime = load_cupy()[0].cuda.runtime
        if not runtime.driverGetVersion():
            return 0, "there is no NVIDIA driver"
        return int(runtime.getDeviceCount()), ""
    except (ImportError, RuntimeError) as error:
        if getattr(error, "status", None) != _NO_DEVICE:
            warn(f"CUDA cannot be used, so ndgrad sees no GPU: {error}")
        return 0, str(error)


def count_cards() -> int:
    return find_cards()[0]


def card(device_id: int) -> CudaBackend:
    if device_id not in CARDS:
        count, why = find_cards()
        if device_id >= count:
            found = f"found {count} GPUs" + (f": {why}" if why else "")
            raise MXNetError(f"gpu({device_id}) is not available: {found}")
        CARDS.setdefault(device_id, CudaBackend(device_id))
    return CARDS[device_id]


def backend_of(xp: Xp) -> Backend:
    """The back end on which a kernel that was handed `xp` is running."""
    if xp is np:
        return HOST
    # Asking CuPy's module for a name that it lacks is slow.
    own: Backend | None = None if type(xp) is ModuleType else getattr(xp, "ndgrad_backend", None)
    return own or card(cast(ModuleType, xp).cuda.runtime.getDevice())
