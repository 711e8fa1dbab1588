"""A tree of plain values and arrays as bytes. Reading them builds data and runs no code.

The bytes are a header, the tree as JSON, and its arrays in the format of `nd.save`. In the JSON,
everything but None, booleans, numbers and text is a list that starts with a tag.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from ndgrad.ndarray import NDArray, files

VERSION = 2
MAX_DEPTH = 32
MAX_TREE_BYTES = 64 << 20  # arrays come on top, and have no limit

_MAGIC = b"\x89ndgopt\n"
_HEADER = struct.Struct("<8sIIQ")  # magic, version, CRC-32 of what follows the header, tree bytes
_CHUNK_BYTES = 1 << 20
_PLAIN = (type(None), bool, int, float, str)
_NUMPY = {np.dtype(code).name for code in "?bBhHiIlLqQefd"}


@dataclass(frozen=True)
class Described:
    """Stands for an object: its class's name, and its attributes, or None if they are not saved."""

    kind: str
    attributes: dict[str, Any] | None


def dump(stream: BinaryIO, tree: Any, describe: Callable[[Any], Described] | None = None) -> None:
    """`describe` is asked about every value of a type that the format lacks, and may raise."""
    arrays: list[NDArray] = []
    positions: dict[int, int] = {}

    def encode(value: Any, depth: int) -> Any:
        check_depth(depth)
        if type(value) in _PLAIN:
            return value
        if isinstance(value, NDArray):
            if positions.setdefault(id(value), len(arrays)) == len(arrays):
                arrays.append(value)
            return ["array", positions[id(value)]]
        if _is_numpy(value):
            shape = list(value.shape) if isinstance(value, np.ndarray) else None
            return ["numpy", value.dtype.name, shape, value.reshape(-1).tolist()]
        if type(value) in (tuple, list):
            return [type(value).__name__, *(encode(part, depth + 1) for part in value)]
        if isinstance(value, dict):
            return ["dict", *([encode(x, depth + 1) for x in item] for item in value.items())]
        if not isinstance(value, Described):
            if describe is None:
                raise TypeError(f"a {type(value).__name__} cannot be saved")
            value = describe(value)
        return ["object", value.kind, encode(value.attributes, depth + 1)]

    text = json.dumps(encode(tree, 0), separators=(",", ":")).encode()
    _check_size(len(text))
    stream.write(bytes(_HEADER.size) + text)
    files.write(stream, arrays)
    checksum = _checksum(stream)
    stream.seek(0)
    stream.write(_HEADER.pack(_MAGIC, VERSION, checksum, len(text)))


def load(stream: BinaryIO) -> Any:
    """The tree in a whole stream, with `Described` in place of objects."""
    text = _read_tree(stream)
    arrays = list(files.read(stream))

    def decode(node: Any, depth: int) -> Any:
        check_depth(depth)
        match node:
            case None | int() | float() | str():
                return node
            case ["array", int(position)] if 0 <= position < len(arrays):
                return arrays[position]
            case ["numpy", str(name), None | list() as shape, list(values)] if name in _NUMPY:
                array = np.array(values, name)
                return array.reshape(())[()] if shape is None else array.reshape(shape)
            case ["tuple" | "list" as tag, *parts]:
                return (tuple if tag == "tuple" else list)(decode(x, depth + 1) for x in parts)
            case ["dict", *items]:
                return {decode(key, depth + 1): decode(value, depth + 1) for key, value in items}
            case ["object", str(kind), None | ["dict", *_] as attributes]:
                return Described(kind, decode(attributes, depth + 1))
        raise ValueError("a value is of no known kind")

    try:
        return decode(json.loads(text), 0)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the states are malformed: {error}") from None


def _checksum(stream: BinaryIO) -> int:
    """That of all that follows the header."""
    stream.seek(_HEADER.size)
    checksum = 0
    while chunk := stream.read(_CHUNK_BYTES):
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def _read_tree(stream: BinaryIO) -> bytes:
    """Check the whole stream, and read it up to its arrays."""
    stream.seek(0)
    data = stream.read(_HEADER.size)
    if data[:1] == b"\x80":
        raise ValueError(
            "these bytes are a pickle, as MXNet writes. Reading one can run any code, so ndgrad "
            "does not. Start the optimizer afresh from the saved weights, or have MXNet nd.save "
            "the arrays in updater.states and put them into updater.states here"
        )
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise ValueError("these bytes are not from get_states")
    _, version, checksum, size = _HEADER.unpack_from(data)
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"the states are in format {version}, but this release reads up to {VERSION}"
        )
    _check_size(size)
    if _checksum(stream) != checksum or _HEADER.size + size > stream.tell():
        raise ValueError("the states are damaged or cut short")
    stream.seek(_HEADER.size)
    return stream.read(size)


def is_leaf(value: Any) -> bool:
    """Whether the format holds `value` itself, and it has no parts."""
    return type(value) in _PLAIN or isinstance(value, NDArray) or _is_numpy(value)


def _is_numpy(value: Any) -> bool:
    return isinstance(value, (np.generic, np.ndarray)) and value.dtype.name in _NUMPY


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"the states are nested more than {MAX_DEPTH} deep")


def _check_size(size: int) -> None:
    if size > MAX_TREE_BYTES:
        raise ValueError(f"apart from NDArrays, the states may take {MAX_TREE_BYTES:,} bytes")
