import numpy as np

from ndgrad import nd
from tests.operator.sample import Sample, drawn, fixed, normal


def distinct(*shape):
    """Entries that stay far apart in every dtype, so that their order is the same."""
    return drawn(lambda rng: rng.permutation(np.prod(shape)).reshape(shape) / 4 - 1.125)


SAMPLES = [
    *(
        Sample(function, normal(4, 5), axis=axis, keepdims=keepdims)
        for function in (nd.sum, nd.mean, nd.max)
        for axis, keepdims in ((None, False), (0, True), (1, False))
    ),
    *(
        Sample(function, normal(3, 2, 3), axis=1, exclude=True)
        for function in (nd.sum, nd.mean, nd.nansum, nd.prod, nd.nanprod, nd.min)
    ),
    *(Sample(function, normal(4, 5), axis=1) for function in (nd.prod, nd.min)),
    Sample(nd.moments, normal(3, 2, 4), axes=(0, 2)),
    *(Sample(nd.cumsum, normal(3, 4), axis=axis) for axis in (None, 0)),
    Sample(nd.argmax, distinct(3, 4), axis=0, order=0),
    Sample(nd.argmin, distinct(3, 4), order=0),
    Sample(nd.sort, distinct(3, 4), axis=0, is_ascend=False),
    Sample(nd.sort, distinct(3, 4), axis=None),
    Sample(nd.argsort, distinct(3, 4), order=0),
    Sample(nd.topk, distinct(2, 17), k=2, ret_typ="both"),
    Sample(nd.topk, distinct(4, 3), axis=0, k=2, ret_typ="value", is_ascend=True),
    *(Sample(nd.topk, distinct(3, 4), k=2, ret_typ=kind) for kind in ("mask", "indices")),
    Sample(nd.pick, normal(3, 4), fixed([1, 7, -1])),
    Sample(nd.pick, normal(2, 3, 2), fixed([[1, 4], [-1, 0]], "int32"), axis=1, mode="wrap"),
    Sample(nd.histogram, distinct(3, 4), bins=4, range=(-1, 1), order=0),
    Sample(nd.histogram, distinct(3, 4), fixed([-1, 0, 0.5, 3]), order=0),
    Sample(nd.multi_all_finite, normal(3, 4), normal(2), order=0),
    Sample(nd.multi_sum_sq, normal(3, 4), normal(2)),
]
