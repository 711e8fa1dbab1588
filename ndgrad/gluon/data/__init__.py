"""Datasets, samplers and the loader that makes batches of them."""

from ndgrad.gluon.data import vision
from ndgrad.gluon.data.dataloader import DataLoader
from ndgrad.gluon.data.dataset import ArrayDataset, Dataset, RecordFileDataset, SimpleDataset
from ndgrad.gluon.data.sampler import (
    BatchSampler,
    FilterSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
)
from ndgrad.migration import explain_absent_parts

__all__ = [
    "ArrayDataset", "BatchSampler", "DataLoader", "Dataset", "FilterSampler", "RandomSampler",
    "RecordFileDataset", "Sampler", "SequentialSampler", "SimpleDataset", "vision",
]  # fmt: skip

explain_absent_parts(__name__)
