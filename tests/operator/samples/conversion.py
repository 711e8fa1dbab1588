from ndgrad import nd
from tests.operator.sample import Sample, normal

SAMPLES = [
    Sample(nd.identity, normal(3, 4)),
    Sample(nd.cast, normal(3, 4), dtype="float64"),
    Sample(nd.cast_storage, normal(3, 4), stype="default"),
    *(Sample(nd.cast_storage, normal(3, 4), stype=stype) for stype in ("csr", "row_sparse")),
    Sample(nd.full, shape=(2, 3), val=1.5, order=0),
]
