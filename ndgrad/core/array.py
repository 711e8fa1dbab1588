"""The state that every array has, and the table from storage type to array class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from ndgrad.core.context import Context
from ndgrad.core.errors import MXNetError
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Node, Source, Version, mode

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

CLASSES: dict[str, type[NDArray]] = {}


class Array:
    """Storage on a device, with its version and its place on the tape."""

    __slots__ = ("__weakref__", "_ctx", "_data", "_source", "_version")
    stype: ClassVar[str] = "default"
    _data: Storage
    _ctx: Context
    _version: Version
    _source: Source | None

    def __init_subclass__(cls, stype: str | None = None) -> None:
        if stype is not None:
            cls.stype = stype
            CLASSES[stype] = cls  # type: ignore[assignment]


def wrap(storage: Storage, ctx: Context, version: Version | None = None) -> NDArray:
    """A new array on `storage`. A view passes the version of the array that it looks into."""
    array = object.__new__(CLASSES[getattr(storage, "stype", "default")])
    array._data, array._ctx, array._version, array._source = storage, ctx, version or [0, -1], None
    return array


def is_recorded(array: Any) -> bool:
    """Whether gradients can flow to `array`."""
    source = getattr(array, "_source", None)
    return source is not None and source.parents is not None


def begin_write(name: str, target: Array, *operands: Any) -> None:
    """Announce a write into `target`, made from `operands`. Every write starts here."""
    if mode.recording and any(map(is_recorded, (target, *operands))):
        raise MXNetError(
            f"{name}: cannot write in place while recording, because a recorded array is involved. "
            "Make a new array instead (y = y + x for y += x; nd.where or nd.concat for y[i] = x), "
            "or write under autograd.pause() if no gradient should pass"
        )
    if not getattr(getattr(target._data, "flags", None), "writeable", True):
        raise MXNetError(f"{name}: the array shares the memory of a read-only NumPy array")
    target._version[0] += 1
    if type(target._source) is Node:
        target._source = None  # the recorded history no longer leads to these values


def unshare_from_tape(array: Array) -> None:
    """Give `array` memory of its own if a backward pass that is still to come needs the old."""
    if array._version[0] == array._version[1]:
        array._data = array._ctx._backend.run(lambda xp: array._data.copy())
        array._version = [0, -1]
