"""Image datasets, read from their standard files, and transforms."""

from ndgrad.gluon.data.vision import datasets, transforms
from ndgrad.gluon.data.vision.datasets import CIFAR10, CIFAR100, MNIST, FashionMNIST
from ndgrad.migration import explain_absent_parts

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "datasets", "transforms"]

explain_absent_parts(__name__)
