import numpy as np

from ndgrad import nd
from tests.operator.sample import Sample, fixed, normal


def reading(key, *shape):
    return Sample(lambda x: x[key], normal(*shape), label="getitem")


def writing(x, values, key):
    x = x.tostype("default")
    x[key] = values.tostype("default")
    return x


def sequences(function, **params):
    yield Sample(function, normal(3, 2, 2), **params)
    for axis, shape in enumerate([(4, 3), (3, 4, 2)]):
        lengths = fixed([2, 4, 1])
        yield Sample(
            function, normal(*shape), lengths, use_sequence_length=True, axis=axis, **params
        )


SAMPLES = [
    reading(-1, 4, 3, 2),
    reading(2, 4),
    reading(np.s_[1:3], 4, 5),
    reading(np.s_[2, 3], 4, 5),
    reading(np.s_[::-2, 1:], 4, 5),
    reading(np.s_[:, 1], 4, 3, 2),
    reading(np.s_[1, None, ..., ::2], 3, 2, 4),
    reading([3, -1, 0], 4, 5),
    reading(np.s_[[2, 0, 2], 1:], 4, 5),
    reading(np.s_[[0, 2, 0], :, [1, 3, 1]], 3, 2, 4),
    reading(np.eye(3, dtype=bool), 3, 3),
    *(Sample(nd.take, normal(4, 5), fixed([3, 0, 9, 1]), axis=axis) for axis in (0, 1)),
    Sample(nd.take, normal(4, 2, 3), fixed([[-1, 3], [0, 5]], "int32"), mode="wrap"),
    Sample(nd.take, normal(2, 4, 3), fixed([[1, 3], [1, 0]]), axis=1, mode="raise"),
    Sample(writing, normal(3, 4), normal(4), key=np.s_[1:], order=0),
    Sample(writing, normal(3, 4), normal(2, 1), key=[2, 0], order=0),
    Sample(nd.take, normal(4), fixed([[1, 3], [1, 0]])),
    Sample(nd.Embedding, fixed([4, 0, 4, 2]), normal(6, 3), input_dim=6, output_dim=3),
    Sample(nd.Embedding, fixed([[4, 0], [4, 2]], "int64"), normal(6, 3), sparse_grad=True),
    Sample(nd.sparse.retain, normal(5, 3), fixed([3, 0, 3, 4])),
    Sample(nd.contrib.boolean_mask, normal(4, 3), fixed([1, 0, 0, 1])),
    Sample(nd.contrib.index_copy, normal(4, 3), fixed([3, 1]), normal(2, 3)),
    Sample(nd.gather_nd, normal(3, 4, 2), fixed([[2, 0, 2], [1, -1, 1]])),
    Sample(nd.gather_nd, normal(3, 4, 2), fixed([2, 1])),
    Sample(nd.scatter_nd, normal(2, 3), fixed([[2, 0], [1, 3]]), shape=(3, 4, 3)),
    Sample(nd.batch_take, normal(3, 4), fixed([3, 0, 7], "int32")),
    Sample(nd.one_hot, fixed([[2, -1], [0, 3]]), order=0, depth=3, on_value=2, off_value=-1),
    Sample(nd.ravel_multi_index, fixed([[1, 2], [0, 3]]), order=0, shape=(3, 4)),
    Sample(nd.unravel_index, fixed([4, 11]), order=0, shape=(-1, 4)),
    *sequences(nd.SequenceMask, value=-2),
    *sequences(nd.SequenceLast),
    *sequences(nd.SequenceReverse),
]
