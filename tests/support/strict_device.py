"""A test double for CuPy: NumPy underneath, but with only the real CuPy's names and signatures.

It raises when host and device data mix, when two cards mix, and when a device array is read on the
host without `get` or `item`. It is not a GPU, and says nothing about one's speed or rounding.
"""

import functools
import inspect
import operator
import threading
import types

import cupy
import cupyx.scipy.special
import numpy as np
import scipy.linalg
import scipy.special

_MISSING_KEYWORDS = {"where", "initial", "subok"}
_UPLOADS = {"array", "asarray"}
_SCATTER_DTYPES = {
    "add": {"int32", "int64", "uint32", "uint64", "float16", "float32", "float64"},
    "maximum": {"int32", "uint32", "uint64", "float32", "float64"},
    "minimum": {"int32", "uint32", "uint64", "float32", "float64"},
}


class StrictDeviceError(AssertionError):
    """This would fail on a card, or go through the host unasked."""


class _Current(threading.local):
    card = 0


_current = _Current()


class Device:
    def __init__(self, id=None):
        self.id, self._outer = _current.card if id is None else id, []

    def __enter__(self):
        self._outer.append(_current.card)
        _current.card = self.id
        return self

    def __exit__(self, *exception):
        _current.card = self._outer.pop()

    def synchronize(self):
        """Nothing is ever queued."""


def _lower(value, upload=False):
    if isinstance(value, DeviceArray):
        if value.device.id != _current.card:
            raise StrictDeviceError(f"card {value.device.id} is used from card {_current.card}")
        return value._values
    if isinstance(value, np.ndarray) and not upload:
        raise StrictDeviceError("a host array was passed to the device")
    if type(value) in (list, tuple):
        return type(value)(_lower(item, upload) for item in value)
    return value


def _lift(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return DeviceArray(np.asarray(value))
    if isinstance(value, (list, tuple)):
        return (list if type(value) is list else tuple)(map(_lift, value))
    return value


@functools.cache
def _signature(real):
    return inspect.signature(real) if inspect.isfunction(real) else None


def _call(name, function, real, args, options):
    if missing := _MISSING_KEYWORDS & set(options):
        raise StrictDeviceError(f"CuPy's {name} does not take {missing}")
    if signature := _signature(real):
        try:
            signature.bind(*args, **options)
        except TypeError as error:
            raise StrictDeviceError(f"CuPy's {name}{signature}: {error}") from None
    upload = name in _UPLOADS
    lowered = _lower(args, upload)
    result = function(*lowered, **{key: _lower(value) for key, value in options.items()})
    for given in (*args, options.get("out")):
        if isinstance(given, DeviceArray) and result is given._values:
            return given
    if upload and isinstance(args[0], np.ndarray):
        result = result.copy()
    return _lift(result)


class DeviceArray:
    """Stands for `cupy.ndarray`."""

    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values):
        self._values, self.device = values, Device()

    def __getattr__(self, name):
        if name.startswith("_") or name == "data" or not hasattr(cupy.ndarray, name):
            raise AttributeError(f"the strict device's arrays have no {name!r}")
        found = getattr(self._values, name)
        if not callable(found):
            return _lift(found) if name in ("T", "mT", "real") else found
        method = getattr(np.ndarray, name)
        return lambda *args, **options: _call(name, method, None, (self, *args), options)

    @property
    def base(self):
        return None if self._values.base is None else self

    @property
    def flags(self):
        flags = self._values.flags
        names = "c_contiguous", "f_contiguous", "owndata"
        return types.SimpleNamespace(**{name: getattr(flags, name) for name in names})

    def get(self):
        return self._values.copy()

    def item(self):
        return self._values.item()

    def copy(self, order="C"):
        return DeviceArray(self._values.copy(order))  # onto the current card, as in CuPy

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key = _lower(key)
        if isinstance(key, tuple) and not any(part is ... for part in key):
            key = (*key, ...)  # a single entry is a view, not a scalar
        return _lift(self._values[(key, ...) if isinstance(key, int) else key])

    def __setitem__(self, key, value):
        _lower(self)[_lower(key)] = _lower(value)

    def __repr__(self):
        return f"DeviceArray({self._values!r})"

    def _refuse_host_read(self, *args, **options):
        raise StrictDeviceError("a device array was read on the host without get() or item()")

    __array__ = __bool__ = __int__ = __float__ = __index__ = _refuse_host_read


def _add_operator(name, function):
    def method(*args):
        return _call(name, function, None, args, {})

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
    _add_operator(f"i{_name}", getattr(operator, f"__i{_name}__"))


class _Mirror:
    """A NumPy or SciPy module, function or generator, as far as its CuPy counterpart goes."""

    def __init__(self, name, host, real, **replaced):
        self._name, self._host, self._real = name, host, real
        self.__dict__.update(replaced)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(self._real, name):
            raise AttributeError(f"CuPy has no {self._name}.{name}")
        host = getattr(self._host, name)
        if isinstance(host, type) or not (callable(host) or inspect.ismodule(host)):
            return host
        if name == "at":
            return self._scatter
        return _Mirror(
            name, host, None if inspect.isclass(self._real) else getattr(self._real, name)
        )

    def __call__(self, *args, **options):
        return _call(self._name, self._host, self._real, args, options)

    def _scatter(self, target, key, values):
        if target.dtype.name not in _SCATTER_DTYPES.get(self._name, ()):
            raise StrictDeviceError(f"CuPy has no {self._name}.at for {target.dtype}")
        self._host.at(_lower(target), _lower(key), _lower(values))


def _default_rng(seed=None):
    return _Mirror("Generator", np.random.default_rng(seed), cupy.random.Generator)


@functools.cache
def modules():
    """What stands for `cupy` and for `cupyx.scipy`."""
    runtime = types.SimpleNamespace(getDevice=lambda: _current.card)
    xp = _Mirror(
        "cupy",
        np,
        cupy,
        ndarray=DeviceArray,
        asnumpy=DeviceArray.get,
        cuda=types.SimpleNamespace(Device=Device, runtime=runtime),
        random=types.SimpleNamespace(default_rng=_default_rng),
    )
    device_scipy = types.SimpleNamespace(
        special=_Mirror("special", scipy.special, cupyx.scipy.special),
        # The real module cannot be imported without cuBLAS.
        linalg=_Mirror("linalg", scipy.linalg, types.SimpleNamespace(solve_triangular=None)),
    )
    return xp, device_scipy, None
