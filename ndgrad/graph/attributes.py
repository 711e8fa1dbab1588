"""Attributes as text and as values. Text is read as a literal, never as code."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ndgrad.core.dtypes import DTYPES, Shape
from ndgrad.core.storage import STYPES
from ndgrad.graph.nodes import Known, Node
from ndgrad.operator.plan import UNKNOWN

MAX_LITERAL = 1 << 16  # characters
MAX_AXES, MAX_SIZE = 64, 2**63 - 1  # as NumPy has them

# The annotations that may also be written without their underscores.
PLAIN_ANNOTATIONS = ("lr_mult", "wd_mult", "ctx_group", "force_mirroring", "mirror_stage")
_ANNOTATION = re.compile(r"__\w+__|\w+_(lr|wd)_mult|" + "|".join(PLAIN_ANNOTATIONS))

_DTYPE_CODES = {key: dtype for code, dtype in enumerate(DTYPES) for key in (str(code), dtype.name)}
_STYPE_CODES = {str(code): stype for code, stype in enumerate(STYPES)}
_WORDS = {"True": True, "true": True, "False": False, "false": False, "None": None}
_SEQUENCE = re.compile(r"[\[(][\w\s,.+()\[\]-]*[\])]")
_ENTRY = re.compile(r"[\w.+-]+")


def is_annotation(key: str) -> bool:
    return _ANNOTATION.fullmatch(key) is not None


def annotation_key(key: str) -> str:
    return f"__{key}__" if key in PLAIN_ANNOTATIONS else key


def _scalar(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    for number in (int, float):
        try:
            return number(text.removesuffix("L"))  # Python 2 wrote 3L
        except ValueError:
            pass
    return text


def parse(text: str) -> Any:
    """A number, a truth value, None or a tuple of those; any other text stays text."""
    if len(text) > MAX_LITERAL:
        raise ValueError(f"an attribute has more than {MAX_LITERAL:,} characters")
    if not _SEQUENCE.fullmatch(text):
        return _scalar(text)

    def as_json(entry: re.Match[str]) -> str:
        return "?" if isinstance(value := _scalar(entry[0]), str) else json.dumps(value)

    listed = _ENTRY.sub(as_json, text).translate(str.maketrans("()", "[]"))
    try:
        return as_literal(json.loads(re.sub(r",\s*]", "]", listed)))
    except (ValueError, RecursionError):
        raise ValueError(f"the attribute {text[:60]!r} is not a literal") from None


def as_literal(value: Any) -> Any:
    """An argument as a graph holds it: tuples for sequences, names for dtypes, Python's numbers."""
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if isinstance(value, (list, tuple, range)):
        return tuple(map(as_literal, value))
    if isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, (np.generic, float, int))
    ):
        return np.dtype(value).name
    return value


def as_text(value: object) -> str:
    """What `parse` reads back as `value`."""
    text = str(value)
    if not isinstance(value, (str, int, float, tuple, type(None))) or (
        isinstance(value, tuple) and not isinstance(parse(text), tuple)
    ):
        raise TypeError(f"a graph file cannot hold the attribute {text[:60]}")
    return text


def check_limits(shape: Shape) -> None:
    """Refuse a shape that no array can have, before a chain of nodes makes it ever larger."""
    if len(shape) > MAX_AXES:
        raise ValueError(f"an array cannot have {len(shape):,} axes, only {MAX_AXES}")
    if max(shape, default=0) > MAX_SIZE:
        raise ValueError(f"an axis cannot have more than {MAX_SIZE:,} entries")


def partial_shape(shape: Any) -> Shape | None:
    """A shape in which MXNet writes an unknown size as 0 or -1, and unknown axes as `()`."""
    sizes = as_literal(parse(shape) if isinstance(shape, str) else shape)
    sizes = sizes if isinstance(sizes, tuple) else () if sizes is None else (sizes,)
    if not all(isinstance(size, int) and size >= UNKNOWN for size in sizes):
        raise ValueError(f"{str(shape)[:60]} is not a shape")
    check_limits(sizes)
    return tuple(size or UNKNOWN for size in sizes) or None


def declared(variable: Node) -> Known:
    """What a variable's annotations say of its array."""
    notes = variable.annotations
    return Known(
        partial_shape(notes.get("__shape__")),
        _decoded(notes, "__dtype__", _DTYPE_CODES),
        _decoded(notes, "__storage_type__", _STYPE_CODES) or "default",
    )


def _decoded(notes: Mapping[str, str], key: str, meanings: Mapping[str, Any]) -> Any:
    if (code := notes.get(key, "-1")) not in meanings and code != "-1":
        raise ValueError(f"{key} cannot be {code[:60]!r}")
    return meanings.get(code)


def declaring(known: Known) -> dict[str, str]:
    """The annotations from which `declared` reads `known`."""
    notes = {"__storage_type__": str(STYPES.index(known.stype))}
    if known.shape is not None:
        notes["__shape__"] = str(tuple(max(size, 0) for size in known.shape))
    if known.dtype is not None:
        notes["__dtype__"] = str(DTYPES.index(known.dtype))
    return notes
