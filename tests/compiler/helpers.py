import numpy as np

import ndgrad as mx


def hybridized(function, **children):
    """A hybridized block that computes `function(*inputs)`."""

    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, *inputs):
            return function(*inputs)

    block = Block()
    for name, child in children.items():
        setattr(block, name, child)
    block.hybridize()
    return block


def noise(*shape, seed=0, dtype="float32"):
    return mx.nd.array(np.random.default_rng(seed).normal(size=shape), dtype=dtype)


def variable(*shape, seed=0, **options):
    array = noise(*shape, seed=seed)
    array.attach_grad(**options)
    return array


def assert_close(got, want, tolerance=2e-5):
    if isinstance(want, (list, tuple)):
        for pair in zip(got, want, strict=True):
            assert_close(*pair, tolerance)
        return
    assert (got.shape, got.dtype, got.stype) == (want.shape, want.dtype, want.stype)
    want = want.asnumpy()
    np.testing.assert_allclose(got.asnumpy(), want, tolerance, tolerance * np.abs(want).max())


def is_all_fused(function, *args):
    report = mx.operator.explain(function, *args)
    return bool(report.fused) and not report.apart
