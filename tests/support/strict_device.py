"""A test double for CuPy: NumPy underneath, but with only the real CuPy's names and signatures.

It raises when host and device data mix, when two cards mix, when a device array is read on the
host without `get` or `item`, and where `cupy_rules` knows CuPy to differ. It lists the calls at
which the host would wait. It is not a GPU, and says nothing about one's speed or rounding.
"""

import contextlib
import ctypes
import functools
import inspect
import operator
import threading
import types

import cupy
import cupyx.scipy.special
import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.special

from ndgrad.core.allocator import writable_alias
from tests.support import cupy_rules
from tests.support.cublas import Cublas
from tests.support.cupy_rules import StrictDeviceError, require

MEMORY = 3 << 30, 4 << 30  # free and total bytes of card 0; card 1 has twice as many
_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_HOST_VALUES = np.ndarray, np.generic


class _Current(threading.local):
    card = 0
    linalg = "ignore"
    waits = None
    work = None


_current = _Current()


@contextlib.contextmanager
def _setting(name, value):
    outer = getattr(_current, name)
    setattr(_current, name, value)
    try:
        yield value
    finally:
        setattr(_current, name, outer)


def listing_waits():
    """Gives a list, to which each call that would wait for a card adds its name."""
    return _setting("waits", [])


def listing_work():
    """Gives a list of the launches, copies and library calls that a card would be given.

    Each is a name, with the dtypes that it touches.
    """
    return _setting("work", [])


def note_work(name, dtypes):
    if _current.work is not None:
        _current.work.append((name, set(map(str, dtypes))))


def _wait(name):
    if _current.waits is not None:
        _current.waits.append(name)


class Device:
    compute_capability = "90"

    def __init__(self, id=None):
        self.id, self._outer = _current.card if id is None else id, []

    def __enter__(self):
        self._outer.append(_current.card)
        _current.card = self.id
        return self

    def __exit__(self, *exception):
        _current.card = self._outer.pop()

    def synchronize(self):
        _wait(f"synchronize {self.id}")


def host_values(value, upload=False):
    """`value` with NumPy arrays in place of device arrays, which must be on the current card."""
    if isinstance(value, DeviceArray):
        if value.device.id != _current.card and not upload:
            raise StrictDeviceError(f"card {value.device.id} is used from card {_current.card}")
        return value._values if value.device.id == _current.card else value._values.copy()
    if isinstance(value, np.ndarray) and not upload:
        raise StrictDeviceError("a host array was passed to the device")
    if type(value) in (list, tuple):
        return type(value)(host_values(item, upload) for item in value)
    return value


def _lift(value):
    if isinstance(value, (np.ndarray, np.generic)):
        values = np.asarray(value)
        if not values.flags.writeable and values.flags.c_contiguous:
            with contextlib.suppress(ValueError):
                values.flags.writeable = True  # CuPy has no read-only views
        return DeviceArray(values)
    if isinstance(value, (list, tuple)):
        return (list if type(value) is list else tuple)(map(_lift, value))
    return value


def _run(name, function, args, options):
    """Run NumPy's function, but raise its errors only where CuPy does too."""
    if cupy_rules.waits(name, args):
        _wait(name)
    try:
        return function(*args, **options)
    except IndexError as error:
        wraps = name in cupy_rules.WRAPPING and cupy_rules.index_arrays(args[1])
        require(not (wraps and "out of bounds" in str(error)), f"CuPy would wrap around: {error}")
        raise
    except np.linalg.LinAlgError as error:
        require(_current.linalg == "raise", f"CuPy would return nonsense and not say: {error}")
        raise


def _call(name, function, real, args, options):
    upload = name in cupy_rules.UPLOADS
    lowered = host_values(args, upload)
    named = {key: host_values(value) for key, value in options.items()}
    cupy_rules.check_call(name, real, lowered, named)
    if name == "argsort" and len(args) < 3:
        named["kind"] = "stable"
    result = _run(name, function, lowered, named)
    if _current.work is not None and cupy_rules.is_work(name, lowered, result):
        note_work(name, (x.dtype for x in (*lowered, result) if isinstance(x, _HOST_VALUES)))
    for given in (*args, options.get("out")):
        if isinstance(given, DeviceArray) and result is given._values:
            return given
    if upload and isinstance(args[0], np.ndarray):
        result = result.copy("K")
    if isinstance(result, np.ndarray):
        result = cupy_rules.as_on_a_card(name, real, lowered, result)
    return _lift(result)


class DeviceArray:
    """Stands for `cupy.ndarray`."""

    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values, device=None):
        self._values, self.device = values, device or Device()

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(cupy.ndarray, name):
            raise AttributeError(f"the strict device's arrays have no {name!r}")
        found = getattr(self._values, name)
        if not callable(found):
            return DeviceArray(found, self.device) if name in ("T", "mT", "real") else found
        method, real = getattr(np.ndarray, name), getattr(cupy.ndarray, name)
        return lambda *args, **options: _call(name, method, real, (self, *args), options)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=host_values(self).ctypes.data)

    @property
    def base(self):
        return None if self._values.base is None else self

    @property
    def flags(self):
        flags = self._values.flags
        names = "c_contiguous", "f_contiguous", "owndata"
        return types.SimpleNamespace(**{name: getattr(flags, name) for name in names})

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__ | {"stream": 1}

    def __dlpack__(self, *, stream=None, **options):
        require(self.device.id == _current.card, "CuPy would order another card's stream")
        return capsule_on_card(self._values.__dlpack__(**options), self.device.id)

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self.device.id

    def get(self):
        _wait("get")
        return self._values.copy()

    def item(self):
        _wait("item")
        return self._values.item()

    def copy(self, order="C"):
        note_work("copy", [self.dtype])
        return DeviceArray(self._values.copy(order))  # onto the current card, as in CuPy

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key = host_values(key)
        if isinstance(key, tuple) and not any(part is ... for part in key):
            key = (*key, ...)  # a single entry is a view, not a scalar
        key = (key, ...) if isinstance(key, (int, np.integer)) else key
        values = host_values(self) if cupy_rules.index_arrays(key) else self._values
        if cupy_rules.index_arrays(key):
            note_work("take", [self.dtype])
        found = _run("getitem", operator.getitem, (values, key), {})
        return DeviceArray(np.asarray(found), self.device)

    def __setitem__(self, key, value):
        if not (value is self and key is ...):
            note_work("setitem", [self.dtype])
        _run("setitem", cupy_rules.assign, host_values((self, key, value)), {})

    def __repr__(self):
        return f"DeviceArray({self._values!r})"

    def _refuse_host_read(self, *args, **options):
        raise StrictDeviceError("a device array was read on the host without get() or item()")

    __array__ = __bool__ = __int__ = __float__ = __index__ = _refuse_host_read


def _add_operator(name, function):
    def method(*args):
        return _call(f"__{name}__", function, None, args, {})

    setattr(DeviceArray, f"__{name}__", method)


for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    _add_operator(_name, getattr(operator, f"__{_name}__"))
for _name in (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
):
    _function = getattr(operator, f"__{_name}__")
    _add_operator(_name, _function)
    _add_operator(f"r{_name}", lambda a, b, function=_function: function(b, a))
    if hasattr(cupy.ndarray, f"__i{_name}__"):
        _add_operator(f"i{_name}", getattr(operator, f"__i{_name}__"))


class _Mirror:
    """A NumPy or SciPy module, function or generator, as far as its CuPy counterpart goes."""

    def __init__(self, name, host, real, **replaced):
        self._name, self._host, self._real = name, host, real
        self.__dict__.update(replaced)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(self._real, name):
            raise AttributeError(f"CuPy has no {self._name}.{name}")
        host, real = getattr(self._host, name), getattr(self._real, name)
        if isinstance(host, type) or not (callable(host) or inspect.ismodule(host)):
            return host
        if isinstance(self._real, cupy.ufunc):
            cupy_rules.check_ufunc_method(self._host.__name__, name)
        if name == "at":
            return self._scatter
        if inspect.isclass(self._real):
            method = getattr(type(self._host), name)
            return lambda *args, **options: _call(name, method, real, (self._host, *args), options)
        return self.__dict__.setdefault(name, _Mirror(name, host, real))

    def __call__(self, *args, **options):
        return _call(self._name, self._host, self._real, args, options)

    def _scatter(self, target, key, values):
        cupy_rules.check_scatter(self._name, target.dtype)
        note_work("at", [target.dtype])
        _run("at", cupy_rules.scatterer(self._name), host_values((target, key, values)), {})


class _CsrMatrix:
    """Stands for `cupyx.scipy.sparse.csr_matrix`, as far as products go."""

    def __init__(self, parts, shape):
        data, indices, indptr = host_values(parts)
        require(data.dtype.char in "fd", f"cuSPARSE cannot multiply {data.dtype}")
        require(max(shape) < 2**31, "CuPy's sparse matrices have 32-bit indices")
        self._matrix = scipy.sparse.csr_matrix((data, indices, indptr), shape)

    def __getattr__(self, name):
        if name not in ("data", "indices", "indptr", "shape", "nnz", "sort_indices"):
            raise AttributeError(f"the strict device's sparse matrices have no {name!r}")
        return _lift(getattr(self._matrix, name))

    def __matmul__(self, other):
        _wait("sparse product")
        product = self._matrix @ other._matrix
        return _CsrMatrix(_lift((product.data, product.indices, product.indptr)), product.shape)


def _default_rng(seed=None):
    return _Mirror("Generator", np.random.default_rng(seed), cupy.random.Generator)


def _device_of(capsule):
    """The device fields of an unversioned capsule's tensor."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return (ctypes.c_int32 * 2).from_address(address + 8)


def capsule_on_card(capsule, card):
    _device_of(capsule)[:] = _DLPACK_CUDA, card
    return capsule


def _from_dlpack(array):
    kind, card = array.__dlpack_device__()
    require(kind == _DLPACK_CUDA, "CuPy imports only device memory")
    with Device(card):
        capsule = array.__dlpack__(stream=1)
    _device_of(capsule)[:] = _DLPACK_CPU, 0
    host = type("Host", (), {"__dlpack__": lambda self, **options: capsule})()
    return DeviceArray(writable_alias(np.from_dlpack(host)), Device(card))


def _raw_kernel(*args):
    from tests.operator.cuda.emulation import RawKernel

    return RawKernel(*args)


@functools.cache
def modules():
    """What stands for `cupy`, `cupyx.scipy` and `cupyx.errstate`."""
    runtime = types.SimpleNamespace(
        getDevice=lambda: _current.card,
        memGetInfo=lambda: tuple(size * (_current.card + 1) for size in MEMORY),
    )
    pool = types.SimpleNamespace(free_all_blocks=lambda: _wait(f"free {_current.card}"))
    xp = _Mirror(
        "cupy",
        np,
        cupy,
        ndarray=DeviceArray,
        asnumpy=DeviceArray.get,
        from_dlpack=_from_dlpack,
        RawKernel=_raw_kernel,
        get_default_memory_pool=lambda: pool,
        cuda=types.SimpleNamespace(Device=Device, runtime=runtime, cublas=Cublas(note_work)),
        random=types.SimpleNamespace(default_rng=_default_rng),
    )
    device_scipy = types.SimpleNamespace(
        special=_Mirror("special", scipy.special, cupyx.scipy.special),
        # The real module cannot be imported without cuBLAS.
        linalg=_Mirror("linalg", scipy.linalg, types.SimpleNamespace(solve_triangular=None)),
        sparse=types.SimpleNamespace(csr_matrix=_CsrMatrix),
    )
    return xp, device_scipy, lambda *, linalg: _setting("linalg", linalg)
