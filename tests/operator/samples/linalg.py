import itertools

import numpy as np

from ndgrad import nd
from tests.operator.sample import Sample, drawn, normal

FLAGS = list(itertools.product((False, True), repeat=2))


def regular(*shape):
    """Well-conditioned square matrices, whose symmetric parts are positive definite."""
    diagonal = np.diag(2.0 + np.arange(shape[-1]))
    return drawn(lambda rng: rng.uniform(-0.4, 0.4, shape) + diagonal)


def potrf_of_symmetric(a, lower=True):
    return nd.linalg.potrf(nd.linalg.syrk(a), lower=lower)


def syevd_of_symmetric(a):
    return nd.linalg.syevd(nd.linalg.syrk(a))


def matrix(rows, columns, transpose, *stack):
    return normal(*stack, *((columns, rows) if transpose else (rows, columns)))


SAMPLES = [
    *(
        Sample(nd.dot, matrix(3, 4, a), matrix(4, 5, b), transpose_a=a, transpose_b=b)
        for a, b in FLAGS
    ),
    Sample(nd.dot, normal(3, 4), normal(4, 2), forward_stype="row_sparse", order=0),
    Sample(nd.dot, normal(3, 4), normal(4)),
    Sample(nd.dot, normal(4), normal(4), order=0, dtypes=("int32", "int64")),
    Sample(nd.dot, normal(4, 2, 3), normal(4, 3, 2), transpose_a=True),
    Sample(nd.dot, normal(2, 3, 4), normal(5, 4), transpose_b=True),
    Sample(nd.matmul, normal(3, 4), normal(4, 4)),
    Sample(nd.matmul, normal(2, 3, 4), normal(4)),
    Sample(nd.matmul, normal(4), normal(2, 4, 3)),
    Sample(nd.matmul, normal(2, 1, 3, 4), normal(3, 4, 2)),
    *(
        Sample(nd.batch_dot, matrix(3, 4, a, 2), matrix(4, 2, b, 2), transpose_a=a, transpose_b=b)
        for a, b in FLAGS
    ),
    Sample(nd.FullyConnected, normal(3, 4), normal(5, 4), normal(5), num_hidden=5),
    Sample(nd.FullyConnected, normal(3, 2, 2), normal(5, 4), num_hidden=5, no_bias=True),
    Sample(nd.FullyConnected, normal(2, 3, 4), normal(2, 4), normal(2), flatten=False),
    Sample(nd.khatri_rao, normal(2, 3)),
    Sample(nd.khatri_rao, normal(2, 3), normal(4, 3), normal(2, 3)),
    Sample(nd.linalg.gemm2, normal(2, 3, 4), normal(2, 5, 4), transpose_b=True, alpha=0.5),
    Sample(nd.linalg.gemm2, normal(2, 2, 3), normal(2, 2, 4), transpose_a=True, axis=0),
    Sample(nd.linalg.gemm, normal(3, 4), normal(4, 2), normal(3, 2), alpha=-2, beta=0.5),
    *(Sample(nd.linalg.syrk, normal(2, 3, 4), transpose=t, alpha=0.5) for t in (False, True)),
    *(
        Sample(
            function,
            regular(2, 3, 3),
            matrix(3, 2, right, 2),
            transpose=transpose,
            rightside=right,
            lower=transpose,
            alpha=1.5,
        )
        for function in (nd.linalg.trmm, nd.linalg.trsm)
        for transpose, right in FLAGS
    ),
    *(
        Sample(function, regular(*shape))
        for function in (
            *(nd.linalg.inverse, nd.linalg.det, nd.linalg.slogdet, nd.linalg.sumlogdiag),
            *(nd.linalg.potri, potrf_of_symmetric, syevd_of_symmetric),
        )
        for shape in ((3, 3), (2, 3, 3))
    ),
    *(Sample(f, regular(2, 3, 3), lower=False) for f in (nd.linalg.potri, potrf_of_symmetric)),
    Sample(nd.linalg.gelqf, drawn(lambda rng: rng.uniform(-0.4, 0.4, (2, 3, 4)) + np.eye(3, 4))),
    Sample(nd.linalg.extractdiag, normal(2, 3, 3), offset=-1),
    Sample(nd.linalg.makediag, normal(2, 3), offset=1),
    Sample(nd.linalg.extracttrian, normal(2, 4, 4), offset=-1),
    Sample(nd.linalg.maketrian, normal(2, 6), lower=False),
]
