"""Batches from LibSVM files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as HostArray

from ndgrad import ndarray as nd
from ndgrad import sparse
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import FLOAT64, DType, ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import naming, warn
from ndgrad.io.batches import DataDesc
from ndgrad.io.text import TextFile, TextIter, is_word, numbers

_FEATURE = re.compile(r"[0-9]{1,18}:[^\s:]+")
_FEATURES = re.compile(rf"(?:{_FEATURE.pattern}(?:\s+|$))*+")
_QUERY = re.compile(r"qid:\d+(?:\s+|$)")


class _Row(NamedTuple):
    label: float
    columns: list[int]
    values: HostArray[Any]


class _LibSvmFile(TextFile[_Row]):
    def __init__(
        self, path: Path, shape: ShapeLike, dtype: DType, encoding: str, skip_rows: int | None
    ) -> None:
        super().__init__("LibSVMIter", path, encoding, skip_rows)
        if len(as_shape(shape)) != 1:
            raise ValueError(f"a shape must have one axis, the number of features, not {shape}")
        self.width, self.dtype = as_shape(shape)[0], dtype

    def is_heading(self, line: str) -> bool:
        first, *rest = line.replace(";", " ").split()
        return is_word(first) and not (rest and all(map(_FEATURE.fullmatch, rest)))

    def _without_weight(self, token: str) -> str:
        label, _, weight = token.partition(":")
        numbers([label, weight], FLOAT64)
        warn(
            f"LibSVMIter: {self.path} has lines that start with label:weight. The weights are not "
            "used; if those are features, the lines lack their labels"
        )
        return label

    def parse(self, line: str) -> _Row:
        label, *rest = line.replace(";", " ").split(None, 1)
        features = rest[0] if rest else ""
        if query := _QUERY.match(features):  # it groups rows for ranking, and is no feature
            features = features[query.end() :]
        if ":" in label:
            label = self._without_weight(label)
        if not _FEATURES.fullmatch(features):
            token = next(token for token in features.split() if not _FEATURE.fullmatch(token))
            raise ValueError(f"{token[:40]!r} is not a feature of the form index:value")
        cells = features.replace(":", " ").split()
        columns = list(map(int, cells[::2]))
        if columns and (last := max(columns)) >= self.width:
            hint = "; the file may be one-based, so try one more column" * (last == self.width)
            raise ValueError(f"feature {last} is out of range for width {self.width}{hint}")
        if len(set(columns)) != len(columns):
            ordered = np.sort(columns)
            raise ValueError(f"feature {ordered[1:][np.diff(ordered) == 0][0]} is given twice")
        values = numbers([label, *cells[1::2]], self.dtype)
        return _Row(values[0], columns, values[1:])


class LibSVMIter(TextIter):
    """CSR batches, streamed from a text file with lines of the form `label index:value ...`.

    Indices start at 0, and may come in any order. Blank lines, `#` comments, headings and `qid:`
    are passed over. The weight in `label:weight` is dropped, with a warning.

    Args:
        data_libsvm: The file of data.
        data_shape: The number of features. If the file counts them from 1, give one more.
        batch_size: The number of rows in a batch.
        label_libsvm: A file of the same form, whose features become the labels, as a CSR array.
            Without it, the labels are a dense vector of each line's first number.
        label_shape: The number of features in `label_libsvm`.
        round_batch: Fill the last batch from the first rows, rather than with zeros.
        dtype: The type of the data and labels; float32 by default.
        num_parts: Divides the rows into this many consecutive runs, such as one for each rank.
        part_index: Which of them to read, from 0.
        data_name: The name of the data in `provide_data`.
        label_name: The name of the labels in `provide_label`.
        encoding: That of both files. The default reads UTF-8, with or without a byte-order mark.
        skip_rows: How many lines at the start of `data_libsvm` to pass over, whatever they hold.
        prefetch_buffer: A hint, which changes nothing.
        ctx: A hint, which changes nothing.
    """

    def __init__(
        self,
        *,
        data_libsvm: Path,
        data_shape: ShapeLike,
        batch_size: int,
        label_libsvm: Path | None = None,
        label_shape: ShapeLike = (1,),
        round_batch: bool = True,
        dtype: DTypeLike | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        data_name: str = "data",
        label_name: str = "softmax_label",
        encoding: str = "utf-8-sig",
        skip_rows: int = 0,
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
    ) -> None:
        with naming("LibSVMIter"):
            dtype = as_dtype(dtype)
            data, labels = _LibSvmFile(data_libsvm, data_shape, dtype, encoding, skip_rows), None
            if label_libsvm is not None and label_libsvm != "NULL":
                labels = _LibSvmFile(label_libsvm, label_shape, dtype, encoding, None)
            elif as_shape(label_shape) != (1,):
                raise ValueError(f"label_shape {label_shape} needs a label_libsvm file")
        super().__init__(data, labels, batch_size, round_batch, num_parts, part_index)
        self.provide_data = [DataDesc(data_name, (batch_size, data.width), dtype.type)]
        shape = (batch_size, labels.width) if labels else (batch_size,)
        self.provide_label = [DataDesc(label_name, shape, dtype.type)]

    def _collate(
        self, rows: Sequence[_Row], labels: Sequence[Any]
    ) -> tuple[nd.NDArray, nd.NDArray]:
        data, described = _matrix(rows, self.provide_data[0]), self.provide_label[0]
        if labels[0] is not None:
            return data, _matrix(labels, described)
        inline = np.zeros(described.shape, described.dtype)
        inline[: len(rows)] = [row.label for row in rows]
        return data, nd.array(inline, dtype=described.dtype)


def _matrix(rows: Sequence[_Row], described: DataDesc) -> nd.NDArray:
    counts = np.zeros(described.shape[0] + 1, np.int64)
    counts[1 : len(rows) + 1] = [len(row.columns) for row in rows]
    columns = np.array([column for row in rows for column in row.columns], np.int64)
    values = np.concatenate([row.values for row in rows])
    return sparse.csr_matrix((values, columns, counts.cumsum()), described.shape)
