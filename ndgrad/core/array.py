"""The state that every array has, and the table from storage type to array class."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from ndgrad.core.context import Context
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import MXNetError
from ndgrad.core.spec import Spec, spec_of
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Node, Source, Version, count_write, mode

if TYPE_CHECKING:
    import typing_extensions

    _Result = typing_extensions.TypeVar("_Result", covariant=True, default=Any)
else:
    _Result = TypeVar("_Result", covariant=True)

# An operator takes `Array[A]` and gives `A`, the class of the inputs' results, such as `NDArray`.
# So operators need not import the classes whose methods they are.
A = TypeVar("A", bound="Array")

CLASSES: dict[str, type[Array]] = {}  # by storage type, and "numpy" once `mx.np` is imported


class Array(Generic[_Result]):
    """Storage on a device, with its version and its place on the tape."""

    __slots__ = ("__weakref__", "_ctx", "_data", "_source", "_spec", "_version")
    stype: ClassVar[str] = "default"
    _result_class: ClassVar[Any]  # of the dense results of calls on it
    _scalar_shape: ClassVar[Shape] = (1,)  # that of a lone number; only in `mx.np` has it no axes
    _data: Storage
    _ctx: Context
    _spec: Spec
    _version: Version
    _source: Source | None

    def __init_subclass__(cls, stype: str | None = None) -> None:
        super().__init_subclass__()
        if stype is not None:
            cls.stype = stype
            CLASSES[stype] = cls
        is_own = cls.stype == "default" and not hasattr(cls, "_settled")
        cls._result_class = cls if is_own else CLASSES.get("default")

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._data.shape

    @property
    def ndim(self) -> int:
        """The number of axes. In `nd` it is at least 1."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries, stored or not."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> type[np.generic]:
        """The NumPy type of the entries, such as `np.float32`."""
        return self._data.dtype.type

    @property
    def context(self) -> Context:
        """The device that holds the array."""
        return self._ctx

    ctx = context


class Pending(Array):
    """A stand-in for a parameter whose shape the first operator to receive it will settle."""

    __slots__ = ()

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._spec = ctx, Spec((), np.dtype(object), "default", ctx)

    def _settled(self, shape: Shape | None) -> Array:
        """The array of this shape. It raises if that is None and no shape is known."""
        raise NotImplementedError

    def _settle(self, shape: Shape | None) -> None:
        array = self._settled(shape)
        self._data, self._spec = array._data, array._spec
        self._version, self._source = array._version, array._source

    def __getattr__(self, name: str) -> object:
        if name not in ("_data", "_version", "_source"):
            raise AttributeError(name)
        self._settle(None)
        return getattr(self, name)


class Variable(Source):
    """An array with a gradient buffer attached."""

    __slots__ = ("fresh", "grad", "grad_req")

    def __init__(self, grad: Array, grad_req: str) -> None:
        self.grad, self.grad_req, self.spec, self.parents = grad, grad_req, grad._spec, ()
        self.fresh = False  # set by a backward pass, and cleared by whoever uses the gradient


def wrap(
    storage: Storage,
    ctx: Context,
    version: Version | None = None,
    like: Array[A] | type[Array[A]] | None = None,
) -> A:
    """A new array on `storage`, of the class that `like` gives its results.

    A view passes the version of the array that it looks into.
    """
    stype = getattr(storage, "stype", "default")
    kind = CLASSES[stype] if like is None or stype != "default" else like._result_class
    array: A = object.__new__(kind)  # type: ignore[assignment]
    array._data, array._ctx, array._version, array._source = storage, ctx, version or [0, -1], None
    array._spec = spec_of(storage.shape, storage.dtype, stype, ctx)
    if mode.capture is not None:
        mode.capture.created(array)
    return array


def is_recorded(array: object) -> bool:
    """Whether gradients can flow to `array`."""
    source = getattr(array, "_source", None)
    return source is not None and source.parents is not None


def stored_bytes(array: Array) -> int:
    return int(array._data.nbytes)


def variable_of(array: Array) -> Variable:
    """The gradient buffer that `attach_grad` gave an array, with its state."""
    if type(array._source) is not Variable:
        raise MXNetError("this array has no gradient buffer; call attach_grad()")
    return array._source


def forget_history(array: Array) -> None:
    """Take an array off the tape, and drop any gradient buffer."""
    array._source = None


def check_write(name: str, target: Array, *operands: object) -> None:
    """Raise if `target` may not be written, from `operands`."""
    if mode.recording and any(map(is_recorded, (target, *operands))):
        raise MXNetError(
            f"{name}: cannot write in place while recording, because a recorded array is involved. "
            "Make a new array instead (y = y + x for y += x; nd.where or nd.concat for y[i] = x), "
            "or write under autograd.pause() if no gradient should pass"
        )
    if type(data := target._data) is np.ndarray and not data.flags.writeable:
        raise MXNetError(f"{name}: the array shares the memory of a read-only NumPy array")


def begin_write(name: str, target: Array, *operands: object) -> None:
    """Announce a write into `target`, made from `operands`. Every write starts here."""
    check_write(name, target, *operands)
    count_write(target._version)
    if type(target._source) is Node:
        target._source = None  # the recorded history no longer leads to these values


def unshare_from_tape(array: Array) -> None:
    """Give `array` memory of its own if a backward pass that is still to come needs the old."""
    if array._version[0] == array._version[1]:
        array._data = array._ctx._backend.run(lambda xp: array._data.copy())
        array._version = [0, -1]
