"""Each sample of the operators' table, between two fused calls. NDGRAD_PROGRAMS asks for all."""

import os

import numpy as np
import pytest

import ndgrad as mx
from tests.operator.test_samples import TABLE, arrays, call, draw, variables

READ_VALUES = "csr", "rows"  # these samples build sparse arrays, whose indices are checked
NAMES = [k for k, x in TABLE.items() if "float32" in x.dtypes and x.label not in READ_VALUES]


@pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")
@pytest.mark.parametrize("name", NAMES if "NDGRAD_PROGRAMS" in os.environ else NAMES[::40])
def test_a_replay_gives_eager_results(name):
    sample = TABLE[name]

    def step(*inputs):
        with mx.autograd.record() if sample.order else mx.autograd.pause():
            given = [x * 1 if x.dtype == np.float32 else x for x in inputs]
            results = [x * 2 if x.dtype == np.float32 else x for x in call(sample, given)]
        if heads := [x for x in results if x._source is not None]:
            mx.autograd.backward(heads, [x.detach() + 1 for x in heads])
        return results

    def outcome(step):
        mx.random.seed(0)
        for shrink in (1 if sample.random else 0.9, 1):  # so that a baked value shows
            values = zip(draw(sample, "float32"), sample.inputs, strict=True)
            inputs = arrays([x if spec.dtype else x * np.float32(shrink) for x, spec in values])
            marked = variables(sample, inputs)
            results = step(*inputs)
        return results + [x.grad for x in marked]

    for got, want in zip(outcome(mx.jit(step)), outcome(step), strict=True):
        assert (type(got), got.shape, got.dtype) == (type(want), want.shape, want.dtype)
        np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), 2e-4, 2e-5)
