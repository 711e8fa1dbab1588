"""The dense fallback, and asking beforehand whether it would be used."""

import warnings

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.operator import explain, set_fallback_limit


@pytest.fixture
def x():
    return nd.array([[0, 1], [0, 0]]).tostype("csr")


def test_each_call_site_warns_once_and_strict_mode_always_raises(x):
    def softmax():
        return nd.softmax(x, axis=0)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [softmax() for _ in range(3)]
        nd.softmax(x, axis=0)
        warnings.simplefilter("error", mx.StorageFallbackWarning)
        for _ in range(2):
            with pytest.raises(mx.StorageFallbackWarning):
                softmax()
    assert [each.filename for each in caught] == [__file__] * 2
    assert all(word in str(caught[0].message) for word in ("softmax", "csr", "axis=0"))
    assert results[2].asnumpy()[:, 0].tolist() == [0.5, 0.5]


def test_the_limit_refuses_before_allocating(x):
    huge = nd.sparse.zeros("row_sparse", (2**40, 4))
    for densify in (nd.exp, np.asarray):
        with pytest.raises(mx.MXNetError, match="set_fallback_limit"):
            densify(huge)
    assert "would fail" in explain("exp", huge).reason
    previous = set_fallback_limit(15)
    try:
        with pytest.raises(mx.MXNetError, match="16 bytes"):
            nd.exp(x)
        assert x.tostype("default").shape == (2, 2)
    finally:
        set_fallback_limit(previous)
    assert previous == 4 << 30


def test_explain_gives_the_route_and_the_storage_type(x):
    def told(name, *inputs, **params):
        explanation = explain(name, *inputs, **params)
        return explanation.route, explanation.stype

    dense = nd.ones((2, 2))
    assert told("exp", dense) == ("dense", "default")
    assert told("sqrt", x) == ("sparse", "csr")
    assert told("dot", x, dense, transpose_a=True) == ("sparse", "row_sparse")
    assert told("L2Normalization", x, eps=0) == ("fallback", "default")
    assert "eps is positive" in explain("L2Normalization", x, eps=0).reason


def test_explain_computes_nothing_and_checks_arguments(x):
    weight = nd.ones((2, 2))
    explain("sgd_update", weight, x.tostype("row_sparse"), lr=1, out=weight)
    assert weight.asnumpy().all()
    with pytest.raises(mx.MXNetError, match="axis"):
        explain("norm", x, axis=2)
    with pytest.raises(mx.MXNetError, match="no operator"):
        explain("nrom", x)
