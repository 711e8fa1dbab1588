from ndgrad import nd
from tests.operator.sample import Sample, fixed, normal, positive
from tests.operator.samples.nn import with_gradient


def count_stored(x, **params):
    return nd.contrib.getnnz(x.tostype("csr"), **params)


SAMPLES = [
    Sample(with_gradient(nd.contrib.round_ste), normal(3, 4), order=0),
    Sample(with_gradient(nd.contrib.sign_ste), normal(3, 4), order=0),
    Sample(nd.contrib.round_ste, normal(3, 4), order=0),
    Sample(nd.contrib.sign_ste, normal(3, 4), order=0),
    Sample(nd.contrib.gradientmultiplier, normal(3, 4), scalar=1),
    Sample(nd.contrib.quadratic, normal(3, 4), a=2, b=-1),
    Sample(nd.contrib.quadratic, normal(3, 4), a=0.5, c=3),
    Sample(nd.contrib.allclose, normal(3, 2), positive(3, 2), atol=9, order=0),
    Sample(nd._internal._square_sum, normal(4, 3), axis=1, keepdims=True),
    Sample(nd._internal._square_sum, normal(4, 3), axis=0),
    Sample(count_stored, normal(4, 3), axis=0, order=0),
    Sample(
        nd._internal._slice_assign,
        normal(3, 4),
        normal(2, 2),
        begin=(1, 0),
        end=(3, 4),
        step=(1, 2),
    ),
    Sample(nd._internal._slice_assign_scalar, normal(3, 4), scalar=2, begin=(1,), end=(2,)),
    Sample(nd.fill_element_0index, normal(3, 4), normal(3), fixed([3, 0, 1])),
    Sample(nd.reset_arrays, normal(3, 4), normal(2), order=0),
    Sample(nd.contrib.fft, normal(2, 5)),
    Sample(nd.contrib.ifft, normal(2, 3, 6)),
    Sample(
        nd.contrib.count_sketch,
        normal(2, 4),
        fixed([[2, 0, 2, 1]]),
        fixed([[1, -1, -1, 1]]),
        out_dim=3,
    ),
]
