import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import nd
from ndgrad.optimizer.clipping import clip_global_norm, shrink
from tests.optimizer.common import array, noise, only_rows
from tests.support.devices import strict_cards

STYPES = ("default", "row_sparse", "csr")
VALUES = np.stack([only_rows(noise(4, 3, seed=i, dtype="float64"), [0, 2]) for i in range(3)])
NORM = np.linalg.norm(VALUES)


@pytest.mark.parametrize(
    ("dtype", "size", "limit"),
    [
        ("float16", 2e4, 1e-2),
        ("float32", 1, 1),
        ("float32", 1e20, 1),
        ("float32", 1e37, 1e-9),
        ("float32", 1e-25, 1e-26),
        ("float64", 1e200, 1),
    ],
)
def test_any_storage_is_scaled_to_the_limit_at_any_size(dtype, size, limit, device):
    arrays = list(map(array, (VALUES * size).astype(dtype), STYPES))
    total, rtol = clip_global_norm(arrays, limit), 10 * np.finfo(dtype).eps
    assert type(total) is np.promote_types(dtype, "float32").type
    assert_allclose(total, NORM * size, rtol)
    assert_allclose([x.asnumpy() for x in arrays], VALUES / NORM * limit, rtol)
    assert tuple(x.stype for x in arrays) == STYPES


def test_arrays_within_the_limit_keep_their_bits(device):
    arrays = [*map(array, VALUES), nd.zeros(0), nd.sparse.zeros("row_sparse", (2**40, 3))]
    assert_allclose(clip_global_norm(arrays, 100), NORM)
    assert_array_equal([x.asnumpy() for x in arrays[:3]], VALUES)


def test_a_part_is_scaled_by_the_norm_of_the_whole(device):
    arrays = list(map(array, VALUES, STYPES))
    shrink(arrays, 8.0, 2.0)
    assert_array_equal([x.asnumpy() for x in arrays], VALUES / 4)


def test_an_array_listed_twice_counts_once():
    x = nd.array([3, 4])
    assert clip_global_norm([x, x], 1) == 5
    assert_allclose(x.asnumpy(), [0.6, 0.8])


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_norm_that_is_not_finite_warns_and_changes_nothing(bad, device):
    arrays = [nd.array([bad]), nd.array([5])]
    with pytest.warns(UserWarning, match="nan or inf"):
        assert not np.isfinite(clip_global_norm(arrays, 1))
    assert not np.isfinite(clip_global_norm(arrays, 1, check_isfinite=False).asscalar())
    assert arrays[1].asscalar() == 5


def test_arrays_may_be_on_several_devices():
    with strict_cards():
        devices = mx.gpu(1), mx.cpu(), mx.gpu(0)
        arrays = [array(x).as_in_context(ctx) for x, ctx in zip(VALUES, devices, strict=True)]
        total = clip_global_norm(arrays, 1, check_isfinite=False)
        assert (total.shape, total.context) == ((1,), mx.gpu(1))
        assert_allclose([x.asnumpy() for x in arrays], VALUES / NORM)


def test_without_the_check_the_host_reads_nothing_from_a_card(monkeypatch):
    with strict_cards(), mx.gpu():
        arrays = list(map(array, VALUES, STYPES))
        with monkeypatch.context() as patch:
            for read in ("get", "item"):
                patch.setattr(type(arrays[0]._data), read, None)
            total = clip_global_norm(arrays, 1, check_isfinite=False)
        assert_allclose(total.asscalar(), NORM)


def test_bad_arguments_are_refused_before_anything_is_scaled():
    x = nd.array([3, 4])
    for arrays, limit in (
        ([], 1),
        (x, 1),
        ([x, None], 1),
        ([x, x.astype("int32")], 1),
        ([x], -1),
        ([x], np.nan),
    ):
        with pytest.raises(mx.MXNetError, match="clip_global_norm"):
            clip_global_norm(arrays, limit)
    assert_array_equal(x.asnumpy(), [3, 4])
