"""NumPy's interface, with gradients and on any device; also `ndgrad.np`."""

from numpy import (
    bool_,
    dtype,
    e,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    set_printoptions,
    uint8,
)
from numpy import bool_ as bool

from ndgrad.numpy import (
    contraction,
    creation,
    editing,
    hosted,
    indexing,
    joining,
    linalg,
    maths,
    products,
    random,
    reductions,
    shapes,
    statistics,
)
from ndgrad.numpy.contraction import *
from ndgrad.numpy.creation import *
from ndgrad.numpy.editing import *
from ndgrad.numpy.hosted import *
from ndgrad.numpy.indexing import *
from ndgrad.numpy.joining import *
from ndgrad.numpy.maths import *
from ndgrad.numpy.multiarray import ndarray
from ndgrad.numpy.products import *
from ndgrad.numpy.reductions import *
from ndgrad.numpy.shapes import *
from ndgrad.numpy.statistics import *

NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0

__all__ = [
    "NAN", "NINF", "NZERO", "PINF", "PZERO", "NaN", "bool", "bool_", "dtype", "e", "finfo",
    "float16", "float32", "float64", "iinfo", "inf", "int8", "int32", "int64", "linalg", "nan",
    "ndarray", "newaxis", "pi", "random", "set_printoptions", "uint8",
]  # fmt: skip
__all__ += contraction.__all__
__all__ += creation.__all__
__all__ += editing.__all__
__all__ += hosted.__all__
__all__ += indexing.__all__
__all__ += joining.__all__
__all__ += maths.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
__all__ += statistics.__all__
