"""Iterators over batches, from arrays, text files and image records."""

from ndgrad.io.arrays import NDArrayIter
from ndgrad.io.batches import DataBatch, DataDesc, DataIter, MXDataIter
from ndgrad.io.delimited import CSVIter
from ndgrad.io.detection_records import ImageDetRecordIter
from ndgrad.io.idx import MNISTIter
from ndgrad.io.image_records import (
    ImageRecordInt8Iter,
    ImageRecordIter,
    ImageRecordIter_v1,
    ImageRecordUInt8Iter,
    ImageRecordUInt8Iter_v1,
)
from ndgrad.io.libsvm import LibSVMIter
from ndgrad.io.wrappers import PrefetchingIter, ResizeIter
from ndgrad.migration import explain_absent_parts

__all__ = [
    "CSVIter", "DataBatch", "DataDesc", "DataIter", "ImageDetRecordIter", "ImageRecordInt8Iter",
    "ImageRecordIter", "ImageRecordIter_v1", "ImageRecordUInt8Iter", "ImageRecordUInt8Iter_v1",
    "LibSVMIter", "MNISTIter", "MXDataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter",
]  # fmt: skip

explain_absent_parts(__name__)
