import numpy as np

from ndgrad import nd
from tests.operator.sample import Input, Sample, normal


def template(*shape):
    """An input that gives only its shape."""
    return Input(lambda rng: np.ones(shape), "float32")


SAMPLES = [
    Sample(nd.NDArray.reshape, normal(2, 3, 4), shape=(0, -1)),
    Sample(nd.NDArray.flatten, normal(2, 3, 4), inplace=True),
    Sample(nd.NDArray.expand_dims, normal(2, 3), axis=1, inplace=True),
    Sample(nd.NDArray.squeeze, normal(2, 1, 3), inplace=True),
    Sample(nd.reshape, normal(2, 3, 4), shape=(-3, -4, 2, -1)),
    Sample(nd.reshape_like, normal(2, 6), template(4, 3)),
    Sample(nd.flatten, normal(2, 3, 2)),
    Sample(nd.expand_dims, normal(2, 3), axis=-2),
    Sample(nd.squeeze, normal(1, 3, 1)),
    Sample(nd.transpose, normal(4, 5)),
    Sample(nd.transpose, normal(2, 3, 4), axes=(1, 2, 0)),
    Sample(nd.swapaxes, normal(4, 5), dim1=1),
    Sample(nd.moveaxis, normal(4, 5), source=0, destination=1),
    Sample(nd.moveaxis, normal(2, 3, 4), source=(0, 1), destination=(-1, 0)),
    Sample(nd.flip, normal(2, 3, 4), axis=(0, -1)),
    Sample(nd.depth_to_space, normal(2, 8, 1, 3), block_size=2),
    Sample(nd.space_to_depth, normal(1, 2, 4, 6), block_size=2),
    Sample(nd.slice, normal(5, 6), begin=(1, 2), end=(4, None)),
    Sample(nd.slice, normal(5, 6), begin=(None, -1), end=(None, 0), step=(-2, -2)),
    Sample(nd.slice, normal(4, 3, 2), begin=(1, 1), end=(None, 3), step=(2, 1)),
    Sample(nd.slice_axis, normal(4, 5), axis=-1, begin=1, end=-1),
    Sample(nd.slice_like, normal(4, 5), template(3, 2)),
    Sample(nd.concat, normal(2, 4), normal(3, 4), normal(1, 4), dim=0),
    Sample(nd.concat, normal(4, 2), normal(4, 3), normal(4, 1)),
    Sample(nd.stack, normal(2, 3), normal(2, 3), axis=1),
    Sample(nd.stack, normal(3), normal(3), axis=-1),
    *(Sample(nd.split, normal(4, 6), num_outputs=2, axis=axis) for axis in (0, 1)),
    Sample(nd.split, normal(4, 3), num_outputs=1),
    Sample(nd.split, normal(2, 3), num_outputs=3, squeeze_axis=True),
    Sample(nd.split, normal(3), num_outputs=3, axis=0, squeeze_axis=True),
    Sample(nd.split_v2, normal(5, 3), indices_or_sections=(1, 3)),
    Sample(nd.broadcast_to, normal(3, 1), shape=(2, 0, 4)),
    Sample(nd.broadcast_axis, normal(1, 3, 1), axis=(0, 2), size=(2, 4)),
    Sample(nd.broadcast_like, normal(1, 3), template(4, 3)),
    Sample(nd.tile, normal(2, 3), reps=(2, 1, 3)),
    *(Sample(nd.repeat, normal(2, 3), repeats=2, axis=axis) for axis in (None, 0)),
    Sample(nd.pad, normal(2, 3), pad_width=(1, 0, 2, 1), constant_value=1.5),
    *(Sample(nd.pad, normal(3, 4), mode=m, pad_width=(2, 2, 0, 3)) for m in ("edge", "reflect")),
    Sample(nd.diag, normal(3), k=-1),
    Sample(nd.diag, normal(3, 2, 4), k=1, axis1=2, axis2=0),
    *(
        Sample(function, normal(3, 4), order=0)
        for function in (
            *(nd.zeros_like, nd.ones_like, nd.shape_array, nd.size_array),
            *(nd.contrib.arange_like, nd.contrib.index_array),
        )
    ),
    Sample(nd.full, order=0, shape=(2, 3), val=1.5),
    Sample(nd.arange, order=0, start=1, stop=3, step=0.5, repeat=2),
    Sample(nd.linspace, order=0, start=1, stop=3, num=4),
    Sample(nd.eye, order=0, N=2, M=3, k=1),
]
