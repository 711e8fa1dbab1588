from ndgrad import nd
from ndgrad.operator.conversion import alias_variable
from ndgrad.operator.shape.like import zeros_as
from tests.operator.sample import Sample, normal


def components(x, stype):
    x = x.tostype(stype)
    return [x.data, x.indices, *([x.indptr] if stype == "csr" else [])]


SAMPLES = [
    Sample(nd.identity, normal(3, 4)),
    Sample(nd.cast, normal(3, 4), dtype="float64"),
    Sample(nd.cast_storage, normal(3, 4), stype="default"),
    *(Sample(nd.cast_storage, normal(3, 4), stype=stype) for stype in ("csr", "row_sparse")),
    Sample(lambda x: x.copyto(x.context), normal(3, 4), label="copyto"),
    Sample(lambda x: x.detach(), normal(3, 4), order=0, label="detach"),
    Sample(lambda x, w: alias_variable(x * 1, w), normal(3), normal(3), order=0, label="alias"),
    *(Sample(components, normal(3, 4), stype=stype, order=0) for stype in ("csr", "row_sparse")),
    *(Sample(nd.zeros, shape=(2, 3), stype=stype, order=0) for stype in ("csr", "row_sparse")),
    *(Sample(zeros_as, normal(3, 4), stype=stype, order=0) for stype in ("csr", "row_sparse")),
    Sample(nd.full, shape=(2, 3), val=1.5, order=0),
]
