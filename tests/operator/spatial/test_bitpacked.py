"""Packed signs against the float arithmetic that they stand for."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_first_sign_is_the_top_bit(axis, device):
    x = np.random.default_rng(0).choice([-1, -0.0, 0, 2, np.nan], (32, 64, 96))
    bits = np.moveaxis(x >= 0, axis, -1)
    words = bits.reshape(*bits.shape[:2], -1, 32) @ 2 ** np.arange(31, -1, -1)
    packed = nd.binarize_pack(nd.array(x), axis).asnumpy()
    assert packed.dtype == np.int32
    np.testing.assert_array_equal(packed.view(np.uint32), np.moveaxis(words, -1, axis))


@pytest.mark.parametrize(
    ("batch", "units", "words"), [(1, 1, 1), (0, 3, 2), (5, 131, 19), (300, 260, 33)]
)
def test_binary_dense_is_the_product_of_signs(batch, units, words, device):
    rng = np.random.default_rng(0)
    x, weight = (rng.choice([-1.0, 1.0], (rows, 32 * words)) for rows in (batch, units))
    y = nd.binary_dense(nd.binarize_pack(nd.array(x)), nd.binarize_pack(nd.array(weight)))
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y.asnumpy(), x @ weight.T)


def test_bad_inputs_are_refused():
    with pytest.raises(mx.MXNetError, match="33, which is no multiple of 32"):
        nd.binarize_pack(nd.ones((2, 33)))
    with pytest.raises(mx.MXNetError, match="int32"):
        nd.binary_dense(nd.ones((2, 3)), nd.ones((2, 3)))
    with pytest.raises(mx.MXNetError, match=r"\(2, 3\).*\(2, 4\)"):
        nd.binary_dense(nd.ones((2, 3), dtype="int32"), nd.ones((2, 4), dtype="int32"))
