"""Operators over spatial axes: convolution, pooling and resampling; and their binary kin."""

from ndgrad.operator.spatial.bitpacked import binarize_pack, binary_dense
from ndgrad.operator.spatial.convolution import Convolution, Deconvolution
from ndgrad.operator.spatial.pooling import Pooling, avg_pool3d, max_pool3d
from ndgrad.operator.spatial.resampling import UpSampling
from ndgrad.operator.spatial.spacing import dilate, scale_shift

Convolution_v1, Pooling_v1 = Convolution, Pooling

__all__ = [
    "Convolution",
    "Convolution_v1",
    "Deconvolution",
    "Pooling",
    "Pooling_v1",
    "UpSampling",
    "avg_pool3d",
    "binarize_pack",
    "binary_dense",
    "dilate",
    "max_pool3d",
    "scale_shift",
]
