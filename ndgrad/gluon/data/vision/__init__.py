"""Image datasets and transforms."""

from ndgrad.gluon.data.vision import datasets, transforms
from ndgrad.gluon.data.vision.datasets import *
from ndgrad.migration import explain_absent_parts

__all__ = ["datasets", "transforms"]
__all__ += datasets.__all__

explain_absent_parts(__name__)
