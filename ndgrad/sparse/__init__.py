"""Sparse arrays and their operators: `mx.sparse`, which is also `nd.sparse`.

A `CSRNDArray` stores some entries of a matrix, and a `RowSparseNDArray` some rows of an array. Most
operators here are the same functions as in `nd`, and each says which storage types it keeps sparse.
"""

from ndgrad.operator.conversion import cast_storage
from ndgrad.operator.elementwise.activations import relu, sigmoid, tanh
from ndgrad.operator.elementwise.arithmetic import (
    add,
    broadcast_add,
    broadcast_div,
    broadcast_minus,
    broadcast_mul,
    broadcast_plus,
    broadcast_sub,
    divide,
    elemwise_add,
    elemwise_div,
    elemwise_mul,
    elemwise_sub,
    multiply,
    subtract,
)
from ndgrad.operator.elementwise.maths import (
    abs,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    cbrt,
    ceil,
    cos,
    cosh,
    degrees,
    exp,
    expm1,
    fix,
    floor,
    gamma,
    gammaln,
    log,
    log1p,
    log2,
    log10,
    negative,
    radians,
    rint,
    round,
    rsqrt,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    trunc,
)
from ndgrad.operator.elementwise.passthrough import ElementWiseSum, add_n, make_loss, stop_gradient
from ndgrad.operator.elementwise.selection import clip, where
from ndgrad.operator.indexing.taking import Embedding, retain, take
from ndgrad.operator.linalg.fully_connected import FullyConnected
from ndgrad.operator.nn.outputs import (
    LinearRegressionOutput,
    LogisticRegressionOutput,
    MAERegressionOutput,
)
from ndgrad.operator.norms.l2_normalization import L2Normalization, l2_normalize
from ndgrad.operator.norms.norm import norm
from ndgrad.operator.reduction.sums import mean, sum
from ndgrad.operator.segments.edges import sddmm
from ndgrad.operator.segments.edges import sparse_dot as dot
from ndgrad.operator.segments.edges import sparse_softmax as softmax
from ndgrad.operator.shape.axes import transpose
from ndgrad.operator.shape.joining import concat
from ndgrad.operator.shape.like import zeros_like
from ndgrad.operator.shape.slices import slice
from ndgrad.operator.updates.adaptive import adagrad_update, adam_update, ftrl_update
from ndgrad.operator.updates.descent import sgd_mom_update, sgd_update
from ndgrad.sparse.arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from ndgrad.sparse.constructors import array, csr_matrix, empty, row_sparse_array, zeros

__all__ = [
    "BaseSparseNDArray", "CSRNDArray", "ElementWiseSum", "Embedding", "FullyConnected",
    "L2Normalization", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
    "RowSparseNDArray", "abs", "adagrad_update", "adam_update", "add", "add_n", "arccos", "arccosh",
    "arcsin", "arcsinh", "arctan", "arctanh", "array", "broadcast_add", "broadcast_div",
    "broadcast_minus", "broadcast_mul", "broadcast_plus", "broadcast_sub", "cast_storage", "cbrt",
    "ceil", "clip", "concat", "cos", "cosh", "csr_matrix", "degrees", "divide", "dot",
    "elemwise_add", "elemwise_div", "elemwise_mul", "elemwise_sub", "empty", "exp", "expm1", "fix",
    "floor", "ftrl_update", "gamma", "gammaln", "l2_normalize", "log", "log1p", "log2", "log10",
    "make_loss", "mean", "multiply", "negative", "norm", "radians", "relu", "retain", "rint",
    "round", "row_sparse_array", "rsqrt", "sddmm", "sgd_mom_update", "sgd_update", "sigmoid",
    "sign", "sin", "sinh", "slice", "softmax", "sqrt", "square", "stop_gradient", "subtract", "sum",
    "take", "tan", "tanh", "transpose", "trunc", "where", "zeros", "zeros_like",
]  # fmt: skip
