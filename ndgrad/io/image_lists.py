"""`.lst` files, whose lines hold an id, one or more labels and an image's path."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import naming
from ndgrad.io.text import MAX_LINE, is_word, numbers, quoted_cells

# Labels and a path after the first cell: such a line is a row, whatever its id has become.
_ROW = re.compile(r"[^\t,;|]*([\t,;|])(?:[-+]?[\d.]+\1)++[^\t,;|]+")


class Listed(NamedTuple):
    labels: Buffer
    path: str


def _cells(line: str) -> list[str]:
    """The separator is what follows the id. With spaces, a path cannot have any."""
    after = line.lstrip('"').lstrip("0123456789.").lstrip('"')[:1]
    separator = after if after in (",", ";", "|") else "\t" if "\t" in line else " "
    if separator == "\t" and not line.endswith('"'):
        return line.split("\t")
    return quoted_cells(line, separator)


def read_list(caller: str, path: Path) -> dict[int, Listed]:
    """The lines by their ids. Blank lines, `#` comments and headings are passed over."""
    found: dict[int, Listed] = {}
    with (
        accessing(caller, path) as name,
        open(name, encoding="utf-8-sig", errors="surrogateescape") as stream,
    ):
        for number, text in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), 1):
            line = text.strip().strip(",;")
            is_heading = not found and is_word(line) and not _ROW.fullmatch(line)
            if not line or line.startswith("#") or is_heading:
                continue
            with naming(f"{caller}: {name}, line {number}"):
                cells = [] if "\0" in line else [cell.strip() for cell in _cells(line)]
                key = re.fullmatch(r"(\d+)(\.0*)?", cells[0]) if len(cells) >= 3 else None
                if key is None:
                    raise ValueError(f"needs an id, labels and a path, not {line[:60]!r}")
                if int(key[1]) in found:
                    raise ValueError(f"an earlier line has the id {cells[0]}")
                found[int(key[1])] = Listed(numbers(cells[1:-1], np.dtype(float)), cells[-1])
    with naming(f"{caller}: {name}"):
        if not found:
            raise ValueError("it has no line of an id, labels and a path")
    return found
