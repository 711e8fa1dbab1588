"""Iterators over batches, from arrays and from text files."""

from ndgrad.io.arrays import NDArrayIter
from ndgrad.io.batches import DataBatch, DataDesc, DataIter, ResizeIter
from ndgrad.io.delimited import CSVIter
from ndgrad.io.libsvm import LibSVMIter
from ndgrad.migration import explain_absent_parts

__all__ = [
    "CSVIter", "DataBatch", "DataDesc", "DataIter", "LibSVMIter", "NDArrayIter", "ResizeIter",
]  # fmt: skip

explain_absent_parts(__name__)
