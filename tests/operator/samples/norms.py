from ndgrad import nd
from tests.operator.sample import Sample, normal

SAMPLES = [
    *(
        Sample(nd.norm, normal(4, 5), ord=ord, axis=axis, keepdims=keepdims)
        for ord in (1, 2)
        for axis, keepdims in ((None, False), (0, True), (1, False))
    ),
    Sample(nd.norm, normal(3, 2, 4), axis=(0, 2)),
    Sample(nd.norm, normal(3, 2, 4), axis=1),
    Sample(nd.L2Normalization, normal(4, 5), eps=0.1),
    *(Sample(nd.L2Normalization, normal(3, 4, 2), mode=m, eps=0.1) for m in ("channel", "spatial")),
    *(Sample(nd.l2_normalize, normal(4, 5), axis=axis, eps=3.0) for axis in (None, 0, 1)),
    Sample(nd.l2_normalize, normal(3, 2, 4), axis=(0, 2)),
    Sample(nd.LRN, normal(2, 5, 2, 2), nsize=3, alpha=1.5, beta=0.6, knorm=1.0),
    Sample(nd.LRN, normal(2, 3, 4), nsize=5, alpha=0.7, axis=-1),
]
