"""Batches from CSV files."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as HostArray

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import DType, Shape, ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import naming
from ndgrad.io.batches import DataDesc
from ndgrad.io.text import TextFile, TextIter, is_word, numbers, quoted_cells
from ndgrad.operator.arguments import one_of

# The comma comes late: beside another separator it is part of a number.
_SEPARATORS = ("\t", ";", "|", ",")


class _CsvFile(TextFile[HostArray[Any]]):
    def __init__(
        self,
        path: Path,
        shape: Shape,
        dtype: DType,
        decimal: str,
        encoding: str,
        skip_rows: int | None,
    ) -> None:
        super().__init__("CSVIter", path, encoding, skip_rows)
        self.width, self.dtype, self.decimal = math.prod(shape), dtype, decimal
        if not self.width:
            raise ValueError(f"a row cannot have the shape {shape}")

    def cells(self, line: str) -> list[str]:
        line = line.rstrip()
        separator = next((s for s in _SEPARATORS if s in line and s != self.decimal), None)
        cells = quoted_cells(line, separator or " ") if '"' in line else line.split(separator)
        while len(cells) > self.width and not cells[-1].strip():
            cells.pop()
        return cells

    def is_heading(self, line: str) -> bool:
        try:
            cells = [cell.strip() for cell in self.cells(line) if cell.strip()]
        except ValueError:
            return False
        # A title starts with a word, and has neither a row's width nor only numbers after it.
        title = len(cells) != self.width and (len(cells) < self.width or is_word(cells[1]))
        return all(map(is_word, cells)) or (title and is_word(cells[0]))

    def parse(self, line: str) -> Buffer:
        cells = self.cells(line)
        other = "." if self.decimal == "," else ","
        if other in line and (marked := next((cell for cell in cells if other in cell), None)):
            raise ValueError(
                f"the {other!r} in {marked.strip()[:40]!r} may mark decimals or thousands; "
                f"pass decimal={other!r}, or remove the thousands marks"
            )
        if len(cells) != self.width:
            raise ValueError(f"it has {len(cells)} columns, but the shape needs {self.width}")
        return numbers([cell.replace(",", ".").strip() for cell in cells], self.dtype)


class CSVIter(TextIter):
    """Dense batches, streamed from a text file of numbers with one row on each line.

    Cells may be quoted, and separated by commas, tabs, semicolons, bars or spaces. Blank lines, `#`
    comments, and a title or header of words are passed over. A missing or garbled value is an error
    that names its line.

    Args:
        data_csv: The file of data.
        data_shape: The shape of one row, which has that many cells in all.
        batch_size: The number of rows in a batch.
        label_csv: A file of labels with as many rows. Without it, the labels are zeros.
        label_shape: The shape of one row's labels. With `(1,)`, a batch's labels are a vector.
        round_batch: Fill the last batch from the first rows, rather than with zeros.
        dtype: The type of the data and labels; float32 by default. A value that it cannot hold is
            an error.
        num_parts: Divides the rows into this many consecutive runs, such as one for each rank.
        part_index: Which of them to read, from 0.
        data_name: The name of the data in `provide_data`.
        label_name: The name of the labels in `provide_label`.
        decimal: The decimal mark, "." or ",".
        encoding: That of both files. The default reads UTF-8, with or without a byte-order mark.
        skip_rows: How many lines at the start of `data_csv` to pass over, whatever they hold.
        prefetch_buffer: A hint, which changes nothing.
        ctx: A hint, which changes nothing.
    """

    def __init__(
        self,
        *,
        data_csv: Path,
        data_shape: ShapeLike,
        batch_size: int,
        label_csv: Path | None = None,
        label_shape: ShapeLike = (1,),
        round_batch: bool = True,
        dtype: DTypeLike | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        data_name: str = "data",
        label_name: str = "softmax_label",
        decimal: str = ".",
        encoding: str = "utf-8-sig",
        skip_rows: int = 0,
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
    ) -> None:
        with naming("CSVIter"):
            one_of(decimal, (".", ","), "decimal")
            dtype = as_dtype(dtype)
            data_shape, label_shape = as_shape(data_shape), as_shape(label_shape)
            data = _CsvFile(data_csv, data_shape, dtype, decimal, encoding, skip_rows)
            labels = None
            if label_csv is not None and label_csv != "NULL":
                labels = _CsvFile(label_csv, label_shape, dtype, decimal, encoding, None)
        super().__init__(data, labels, batch_size, round_batch, num_parts, part_index)
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape), dtype.type)]
        shape = (batch_size,) if label_shape == (1,) else (batch_size, *label_shape)
        self.provide_label = [DataDesc(label_name, shape, dtype.type)]

    def _collate(self, rows: Sequence[Any], labels: Sequence[Any]) -> tuple[nd.NDArray, nd.NDArray]:
        return _stacked(rows, self.provide_data[0]), _stacked(labels, self.provide_label[0])


def _stacked(rows: Sequence[Any], described: DataDesc) -> nd.NDArray:
    values = np.zeros(described.shape, described.dtype)
    if rows[0] is not None:
        values.reshape(len(values), -1)[: len(rows)] = rows
    return nd.array(values, dtype=described.dtype)
