"""What the readers of text files share: lines, headings, numbers, parts and batches."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TextIO, TypeVar

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad.core.backend import Buffer, quiet_context
from ndgrad.core.disk import Path, accessing, as_path
from ndgrad.core.dtypes import DType
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.io.batches import DataBatch, MXDataIter, check_part
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int

Row = TypeVar("Row")

MAX_LINE = 1 << 26  # characters
MAX_HEADING_LINES = 20

_BLANK = re.compile(r'[\s,;"\x1a]*')  # a spreadsheet's empty row keeps its separators
_WORD = re.compile(r"[^\w\s+\-.$€£]*[^\W\d]")
_NOT_HEADINGS = {"na", "n/a", "#n/a", "null", "none", "nan", "inf", "infinity", "true", "false"}


# What a spreadsheet shows for an error, in its languages, or for a number wider than its column.
_ERROR_CELL = r"#(?:N/?[AVDB]\b|[^\W\da-z][^\Wa-z/]*(?:/0)?[!?]|[¡¿]|#{2,}(?=[,;|\t]))"
# Nor does Windows's `1.#INF` start a comment.
_COMMENT = re.compile(rf"(?<!#)(?!{_ERROR_CELL})#(?!INF|IND|QNAN)")


def quoted_cells(line: str, separator: str) -> list[str]:
    """The cells of a line in which some may be in quotes."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None


def is_word(cell: str) -> bool:
    """Whether a cell reads as a name, rather than as a value that is garbled or missing."""
    missing = cell.lower() in _NOT_HEADINGS or re.match(_ERROR_CELL, cell)
    return bool(_WORD.match(cell)) and not missing


def numbers(cells: Sequence[str], dtype: DType) -> Buffer:
    """The cells as numbers of this dtype, or a ValueError that names the first one that is not."""
    if dtype.kind == "f" and "_" not in "".join(cells):
        try:
            values: HostArray[Any] = quiet_context().run(np.array, list(map(float, cells)), dtype)
            if not np.isinf(values).any():
                return values
        except ValueError:
            pass
    return np.array([_number(cell, dtype) for cell in cells], dtype)


def _number(cell: str, dtype: DType) -> float:
    try:
        value = float(cell.replace("_", "?"))
    except ValueError:
        raise ValueError(
            f"{cell[:40]!r} is not a number" if cell else "a value is missing"
        ) from None
    if dtype.kind == "f":
        fits = "inf" in cell.lower() or not np.isinf(quiet_context().run(dtype.type, value))
    else:
        value = int(cell) if cell.strip().lstrip("+-").isdecimal() else value
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= value <= high and value == int(value)
    if not fits:
        raise ValueError(f"{cell[:40]!r} does not fit {dtype}")
    return value


class TextFile(Generic[Row]):
    """A file with one row a line. Blank lines, `#` comments and headings are passed over.

    `skip_rows` is None for a file to which that option does not apply.
    """

    def __init__(self, reader: str, path: Path, encoding: str, skip_rows: int | None) -> None:
        self.reader, self.path, self.encoding = reader, as_path(reader, path), encoding
        self.skip_rows = None if skip_rows is None else as_int(skip_rows, "skip_rows", least=0)

    def is_heading(self, line: str) -> bool:
        raise NotImplementedError

    def parse(self, line: str) -> Row:
        raise NotImplementedError

    def refusal(self, number: int, cause: object) -> InvalidValueError:
        return InvalidValueError(f"{self.reader}: {self.path}, line {number}: {cause}")

    @contextlib.contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with open(self.path, encoding=self.encoding, errors="replace") as stream:
                yield stream
        except (LookupError, UnicodeError) as error:
            raise InvalidValueError(f"{self.reader}: {self.path}: {error}") from None

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line of data, with its number."""
        headings, started = [], False
        with accessing(self.reader, self.path), self._open() as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise self.refusal(number, f"it is longer than {MAX_LINE:,} characters")
                if "\0" in line:
                    raise self.refusal(number, "it is not text; for UTF-16 pass encoding='utf-16'")
                if "#" in line:
                    line = _COMMENT.split(line, maxsplit=1)[0]
                if number <= (self.skip_rows or 0) or _BLANK.fullmatch(line):
                    continue
                started = started or not self.is_heading(line)
                if started:
                    yield number, line
                    continue
                headings.append((number, line))
                if len(headings) > MAX_HEADING_LINES:
                    break
        if headings and not started:
            number, line = headings[-1]
            raise self.refusal(number, f"found only text such as {line.strip()[:60]!r}, no rows")
        if not started:
            raise InvalidValueError(f"{self.reader}: {self.path} has no rows")

    def rows(self, start: int, stop: int | None) -> Iterator[Row]:
        for earlier, (number, line) in itertools.islice(enumerate(self.lines()), start, stop):
            try:
                yield self.parse(line)
            except ValueError as error:
                may_be_heading = not earlier and self.skip_rows is not None
                hint = f" (if this line is a heading, pass skip_rows={number})" * may_be_heading
                raise self.refusal(number, f"{error}{hint}") from None


class TextIter(MXDataIter):
    """Streams batches from a data file and an optional label file."""

    def __init__(
        self,
        data: TextFile[Any],
        labels: TextFile[Any] | None,
        batch_size: int,
        round_batch: bool,
        num_parts: int,
        part_index: int,
    ) -> None:
        with naming(data.reader):
            super().__init__(as_int(batch_size, "batch_size", least=1))
            check_part(num_parts, part_index)
        self._data, self._labels, self._round_batch = data, labels, round_batch
        self._span: tuple[int, int | None] = 0, None
        if num_parts > 1 or labels is not None:
            count = sum(1 for _ in data.lines())
            if labels is not None and (found := sum(1 for _ in labels.lines())) != count:
                raise InvalidValueError(
                    f"{data.reader}: {data.path} has {count} rows, but {labels.path} has {found}"
                )
            self._span = count * part_index // num_parts, count * (part_index + 1) // num_parts
        next(self._pass(), None)  # so that a missing or misdescribed file is refused here
        self.reset()

    def _pass(self) -> Iterator[tuple[Any, Any]]:
        rows = self._data.rows(*self._span)
        if self._labels is None:
            return ((row, None) for row in rows)
        return zip(rows, self._labels.rows(*self._span), strict=True)

    def reset(self) -> None:
        self._rows = self._pass()

    def _advance(self) -> DataBatch | None:
        rows = list(itertools.islice(self._rows, self.batch_size))
        if not rows:
            return None
        pad = self.batch_size - len(rows)
        if pad and self._round_batch:
            rows += itertools.islice(itertools.cycle(self._pass()), pad)
        data, label = self._collate(*zip(*rows, strict=True))
        return DataBatch([data], [label], pad)

    def _collate(self, rows: Sequence[Any], labels: Sequence[Any]) -> tuple[NDArray, NDArray]:
        """The arrays of a batch, with zeros after the given rows."""
        raise NotImplementedError
