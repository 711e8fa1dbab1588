import numpy as np

from ndgrad import nd
from ndgrad.operator.segments.bags import pool_bags
from tests.operator.sample import Sample, fixed, normal

IDS, OFFSETS = [3, 0, 3, 1, 4, 3], [0, 2, 2, 5, 6]
COLUMNS, INDPTR = [0, 2, 3, 1, 2], [0, 3, 3, 5]


def pattern():
    return nd.sparse.csr_matrix((np.zeros(5), COLUMNS, INDPTR), shape=(3, 4))


def bags(table, *weights, **options):
    weights = dict(zip(["per_sample_weights"], weights, strict=False))
    return nd.embedding_bag(nd.array(IDS), nd.array(OFFSETS), table, **weights, **options)


def two_tables(first, second, mode):
    params = mode, None, False, None
    return pool_bags(nd.array(IDS), nd.array(OFFSETS), [first, second], None, params)


def sddmm(a, b):
    return nd.sparse.sddmm(pattern(), a.tostype("default"), b.tostype("default"))


def on_pattern(function):
    def sample(*arrays):
        return function(*(x.tostype("default") for x in arrays))

    return sample


def edge_sample(label, function, *inputs):
    return Sample(on_pattern(function), *inputs, label=label)


def two_hops(values):
    edges = pattern().with_values(values)
    return nd.dot(edges, edges, transpose_b=True).values()


SAMPLES = [
    *(
        Sample(nd.segment_reduce, normal(6, *rest), fixed(IDS), num_segments=6, mode=mode)
        for mode in ("sum", "mean", "max")
        for rest in ((), (2, 19))
    ),
    *(
        Sample(
            nd.segment_reduce,
            normal(6, 2),
            fixed(IDS),
            num_segments=5,
            mode=mode,
            order=0,
            dtypes=("int32", "int64"),
        )
        for mode in ("sum", "max")
    ),
    Sample(nd.segment_softmax, normal(6), fixed(IDS), num_segments=5),
    Sample(nd.segment_softmax, normal(6, 19), fixed(IDS), num_segments=7),
    Sample(nd.index_add, normal(5, 2), fixed(IDS), normal(6, 2)),
    Sample(nd.index_add, normal(2, 3, 5), fixed(IDS), normal(2, 3, 6), axis=-1),
    Sample(nd.unique, normal(2, 3)),
    Sample(nd.unique, fixed(IDS), return_inverse=True, return_counts=True, order=0),
    Sample(nd.unique, normal(5), return_index=True),
    Sample(nd.bincount, fixed(IDS), minlength=7, order=0),
    Sample(nd.bincount, fixed(IDS), normal(6)),
    Sample(nd.searchsorted, fixed([-1, 0, 0, 1]), fixed([[0, 2]]), side="right", order=0),
    Sample(nd.topk_dot, normal(3, 4), normal(7, 4), k=3),
    Sample(nd.logsumexp, normal(3, 4)),
    Sample(nd.logsumexp, normal(2, 3, 4), axis=1, keepdims=True),
    *(Sample(bags, normal(5, 35), mode=mode) for mode in ("sum", "mean", "max")),
    *(Sample(bags, normal(5, 3), mode=mode, padding_idx=-2) for mode in ("mean", "max")),
    Sample(bags, normal(5, 3), normal(6)),
    Sample(bags, normal(5, 18), normal(6), padding_idx=0, sparse_grad=True),
    Sample(
        nd.embedding_bag, fixed(IDS), fixed(OFFSETS), normal(5, 3), out_dtype="float32", order=0
    ),
    *(Sample(two_tables, normal(4, 3), normal(5, 17), mode=mode) for mode in ("mean", "max")),
    edge_sample("sddmm", lambda a, b: sddmm(a, b).values(), normal(3, 18), normal(4, 18)),
    Sample(sddmm, normal(3, 2), normal(4, 2)),
    Sample(sddmm, normal(3, 2, 3), normal(4, 2, 3)),
    edge_sample("softmax", lambda v: nd.sparse.softmax(pattern().with_values(v)), normal(5)),
    edge_sample("softmax", lambda v: nd.sparse.softmax(pattern(), v), normal(5, 2)),
    *(
        edge_sample("dot", lambda x, v: nd.sparse.dot(pattern(), x, values=v), *inputs)
        for inputs in ((normal(4, 3), normal(5)), (normal(4, 2, 3), normal(5, 2)))
    ),
    edge_sample("dot", lambda v, x: nd.dot(pattern().with_values(v), x), normal(5), normal(4, 2)),
    edge_sample("two_hops", two_hops, normal(5)),
    edge_sample("entries", lambda v: pattern().with_values(v)[[0, 1, 0], [2, 2, -2]], normal(5)),
    edge_sample("csr", lambda v: nd.sparse.csr_matrix((v, [2, 0, 2, 1], [0, 3, 4])), normal(4)),
    edge_sample("csr", lambda v: nd.sparse.csr_matrix((v, ([1, 0, 1], [2, 0, 2]))), normal(3)),
    edge_sample("rows", lambda v: nd.sparse.row_sparse_array((v, [3, 0, 3])), normal(3, 2)),
    edge_sample(
        "rows",
        lambda v: nd.eye(2).tostype("row_sparse").with_values(v).values(),
        normal(2, 2),
    ),
]
