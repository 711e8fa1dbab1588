"""Norms, and normalisation by them."""

from ndgrad.operator.norms.l2_normalization import L2Normalization, l2_normalize
from ndgrad.operator.norms.lrn import LRN
from ndgrad.operator.norms.norm import norm

__all__ = ["LRN", "L2Normalization", "l2_normalize", "norm"]
