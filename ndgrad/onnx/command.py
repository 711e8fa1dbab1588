"""`python -m ndgrad export`: a checkpoint becomes an ONNX file, with no code."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ndgrad.core.errors import naming
from ndgrad.onnx.exporting import ByInput, export_model

_SIZE = re.compile(r"(?:(?P<name>[^\W\d]\w*)(?::|$))?(?P<size>\d+)?", re.ASCII)
_EXAMPLE = 2  # for a size that varies; 1 would broadcast, and so hide a mismatch


def _by_input(options: Sequence[str], flag: str) -> dict[str, str] | list[str]:
    """The values of `NAME=VALUE` options, or of options that go by the inputs' order."""
    pairs = [option.rpartition("=") for option in options]
    if not any(name for name, _, _ in pairs):
        return list(options)
    if len(named := {name: value for name, _, value in pairs if name}) < len(pairs):
        raise ValueError(f"each {flag} must name another input, or none of them may name one")
    return named


def _sizes(text: str) -> list[tuple[int, int | str]]:
    """Each axis's example size, and the size or the name that the model gets."""
    matches = [_SIZE.fullmatch(part.strip()) for part in text.strip("()[]").split(",")]
    found = [(match["name"], match["size"]) for match in matches if match and match[0]]
    if len(found) < len(matches):
        raise ValueError(f"{text!r} is not a shape, such as batch,3,224,224")
    return [(int(size or _EXAMPLE), name or int(size)) for name, size in found]


def export(
    symbol: str, params: str, output: str | None, shapes: Sequence[str], dtypes: Sequence[str]
) -> str:
    """The path that it wrote."""
    with naming("export"):
        given, types = _by_input(shapes, "--shape"), _by_input(dtypes, "--dtype")
        parsed = list(map(_sizes, given.values() if isinstance(given, dict) else given))

    def column(pick: int) -> ByInput[list[int | str]] | None:
        rows = [[pair[pick] for pair in sizes] for sizes in parsed]
        return dict(zip(given, rows, strict=True)) if isinstance(given, dict) else rows or None

    if isinstance(types, dict) and isinstance(given, dict):
        types = dict.fromkeys(given, "float32") | types
    return export_model(
        symbol,
        params,
        column(0),  # type: ignore[arg-type]
        types[0] if isinstance(types, list) and len(types) == 1 else types or "float32",
        output or re.sub(r"(-symbol)?(\.json)?$", ".onnx", symbol, count=1),
        dynamic=bool(parsed),
        dynamic_input_shapes=column(1),
    )
