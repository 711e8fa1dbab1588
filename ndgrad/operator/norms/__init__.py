"""Norms, and normalisation by them."""

from ndgrad.operator.norms.lrn import LRN
from ndgrad.operator.norms.norm import norm
from ndgrad.operator.norms.unit import L2Normalization, l2_normalize

__all__ = ["LRN", "L2Normalization", "l2_normalize", "norm"]
