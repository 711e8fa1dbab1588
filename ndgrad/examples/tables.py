"""Reading the small text tables that the examples take."""

from __future__ import annotations

import csv
import math
from collections import Counter
from pathlib import Path

# The comma comes late: beside another separator it is part of a cell.
_SEPARATORS = "\t;|, "

Table = dict[int, list[str]]  # the cells of each row, by its line number


def read_table(path: Path) -> Table:
    """A UTF-8 file's rows, without blank lines, comments, or titles above the first full row."""
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as that") from None
    lines = ["\n" if line.startswith("#") else line for line in lines]
    for separator in _SEPARATORS:
        rows = _split(path, lines, separator)
        widths = Counter(map(len, rows.values())).most_common(1)
        if widths and widths[0][0] > 1:
            break
    else:
        raise ValueError(f"{path} has no rows of two columns or more")
    width = widths[0][0]
    while not any(row[width - 1 :] != [""] for row in rows.values() if len(row) >= width):
        width -= 1  # a spreadsheet's empty columns
    table: Table = {}
    for number, row in rows.items():
        if not table and sum(map(bool, row)) < 2:
            continue
        if len(row) < width or any(row[width:]):
            if table:
                raise ValueError(f"{path}, line {number}: it has {len(row)} columns, not {width}")
        else:
            table[number] = row[:width]
    if not table:
        raise ValueError(f"{path} has no rows of two columns or more")
    return table


def _split(path: Path, lines: list[str], separator: str) -> Table:
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
    return {number: row for number, row in rows if any(row)}


def number(cell: str, path: Path, line: int) -> float:
    try:
        if math.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{path}, line {line}: {cell[:40]!r} is not a number such as 1234.5")
