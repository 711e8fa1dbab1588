"""Operators over spatial axes: convolution, pooling and resampling."""

from ndgrad.operator.spatial.convolution import Convolution, Deconvolution
from ndgrad.operator.spatial.pooling import Pooling, avg_pool3d, max_pool3d

Convolution_v1, Pooling_v1 = Convolution, Pooling

__all__ = [
    "Convolution",
    "Convolution_v1",
    "Deconvolution",
    "Pooling",
    "Pooling_v1",
    "avg_pool3d",
    "max_pool3d",
]
