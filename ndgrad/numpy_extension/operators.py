"""The network operators. Most are `nd`'s own, whose results are of their inputs' class."""

from __future__ import annotations

import math

from ndgrad import ndarray as nd
from ndgrad.core.dtypes import Shape, ShapeLike
from ndgrad.core.spec import Shaped
from ndgrad.numpy import draws, ndarray
from ndgrad.numpy.operands import ArrayLike, as_array, sizes_of
from ndgrad.numpy.variants import Variant
from ndgrad.operator.arguments import one_of
from ndgrad.operator.shape.reshaping import completed

__all__ = [
    "activation", "arange_like", "batch_dot", "batch_flatten", "batch_norm", "cast",
    "constraint_check", "convolution", "deconvolution", "dropout", "embedding", "erf", "erfinv",
    "fully_connected", "gamma", "gammaln", "gather_nd", "layer_norm", "leaky_relu", "log_softmax",
    "multibox_detection", "multibox_prior", "multibox_target", "nonzero", "one_hot", "pick",
    "pooling", "relu", "reshape", "reshape_like", "rnn", "roi_pooling", "sequence_mask",
    "shape_array", "sigmoid", "slice", "smooth_l1", "softmax", "topk",
]  # fmt: skip

activation = nd.Activation
arange_like = nd.contrib.arange_like
batch_dot = nd.batch_dot
batch_flatten = nd.flatten
batch_norm = nd.BatchNorm
cast = nd.cast
convolution = nd.Convolution
deconvolution = nd.Deconvolution
dropout = nd.Dropout
embedding = nd.Embedding
erf = nd.erf
erfinv = nd.erfinv
fully_connected = nd.FullyConnected
gamma = nd.gamma
gammaln = nd.gammaln
gather_nd = nd.gather_nd
layer_norm = nd.LayerNorm
leaky_relu = nd.LeakyReLU
log_softmax = nd.log_softmax
multibox_detection = nd.contrib.MultiBoxDetection
multibox_prior = nd.contrib.MultiBoxPrior
multibox_target = nd.contrib.MultiBoxTarget
one_hot = nd.one_hot
pick = nd.pick
pooling = nd.Pooling
relu = nd.relu
reshape_like = nd.reshape_like
rnn = nd.RNN
roi_pooling = nd.ROIPooling
sequence_mask = nd.SequenceMask
shape_array = nd.shape_array
sigmoid = nd.sigmoid
slice = nd.slice
smooth_l1 = nd.smooth_l1
softmax = nd.softmax
topk = nd.topk

_INFER, _KEEP, _DROP, _KEEP_REST, _MERGE, _SPLIT = range(-1, -7, -1)


def _decoded(x: Shaped, newshape: ShapeLike, reverse: bool, order: str) -> tuple[Shape]:
    one_of(order, ("C",), "order")
    step = -1 if reverse else 1
    old, codes = x.shape[::step], iter(sizes_of(newshape, least=_SPLIT)[::step])
    sizes: list[int] = []
    for code in codes:
        used = len(old) if code == _KEEP_REST else 2 if code == _MERGE else 1
        read, old = old[:used], old[used:]
        if code >= _INFER:
            sizes.append(code)
        elif len(read) < used or (code == _DROP and read != (1,)):
            raise ValueError(f"the shape code {code} does not apply here")
        elif code == _MERGE:
            sizes.append(math.prod(read))
        elif code == _SPLIT:
            sizes += completed([next(codes, _SPLIT), next(codes, _SPLIT)], read[0])
        elif code != _DROP:
            sizes += read
    return (completed(sizes[::step], math.prod(x.shape))[: len(sizes)],)


_reshape = Variant("reshape", _decoded, label="npx")


def reshape(a: ArrayLike, newshape: ShapeLike, reverse: bool = False, order: str = "C") -> ndarray:
    """A copy in another shape, which may refer to the sizes that the array has.

    Args:
        a: An array or a nested list.
        newshape: Sizes and codes, which use up the array's axes from the left. -1 works a size out,
            -2 keeps one, -3 drops an axis of size 1, -4 keeps all that remain, -5 merges two axes,
            and -6 splits one into the two sizes that follow it.
        reverse: Whether to read both shapes from the right.
        order: Must be "C": the entries are read row by row.

    Examples:
        >>> mx.npx.reshape(mx.np.zeros((2, 3, 4)), (-5, -6, 2, -1)).shape
        (6, 2, 2)
    """
    return _reshape(as_array(a), params=(newshape, reverse, order))


def nonzero(a: ArrayLike) -> ndarray:
    """The int64 indices of the nonzero entries, as a matrix with a row for each entry.

    Args:
        a: An array. One with no axes counts as a vector of one entry.
    """
    a = as_array(a)
    return nd.stack(*(a if a.ndim else a.reshape(1)).nonzero(), axis=1)


def constraint_check(x: ArrayLike, msg: str = "Constraint violated!") -> ndarray:
    """Raise a `ValueError` unless every entry is true. An exported graph keeps the check.

    Args:
        x: An array of bools, such as `scale > 0`.
        msg: The error's message.

    Returns:
        True, as an array with no axes.
    """
    return draws.constraint_check(as_array(x), params=(msg,))
