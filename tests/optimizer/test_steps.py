"""What every optimizer does with each kind of storage, and what it refuses."""

import logging
import platform
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.updates import update_operator
from tests.optimizer.common import (
    VARIANTS,
    array,
    every_variant,
    noise,
    only_rows,
    trained,
    updater,
)
from tests.support.devices import on_device, on_threads

WEIGHT = only_rows(noise(7, 3), [0, 1, 3, 5])
GRADS = [
    only_rows(noise(7, 3, seed=i), rows) for i, rows in enumerate(([1, 4], [], [0, 4], [4]), 1)
]


def test_the_variants_cover_every_optimizer():
    registry = mx.optimizer.Optimizer.opt_registry
    built_in = {name for name, klass in registry.items() if klass.__module__.startswith("ndgrad")}
    assert {name for name, _ in VARIANTS.values()} == built_in - {"ccsgd", "test", "lbsgd"}


@every_variant
def test_a_standard_sparse_step_is_the_dense_step_and_needs_no_fallback(variant, device):
    wanted = trained(updater(variant), WEIGHT, GRADS)
    assert np.isfinite(wanted).all()
    limit = mx.operator.set_fallback_limit(0)
    try:
        for stypes in (
            ("default", "row_sparse"),
            ("default", "csr"),
            ("row_sparse", "row_sparse"),
            ("row_sparse", "default"),
        ):
            got = trained(updater(variant, lazy_update=False), WEIGHT, GRADS, stypes)
            assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)
    finally:
        mx.operator.set_fallback_limit(limit)


@every_variant
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_a_lazy_step_is_the_dense_step_on_the_gradients_rows(variant, stype, device):
    rows = [1, 2, 5]
    grads = [only_rows(noise(7, 3, seed=i), rows) for i in (1, 2, 3)]
    wanted = WEIGHT.copy()
    wanted[rows] = trained(updater(variant), WEIGHT[rows], [grad[rows] for grad in grads])
    grads.append(np.zeros_like(WEIGHT))
    got = trained(updater(variant, lazy_update=True), WEIGHT, grads, (stype, "row_sparse"))
    assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@every_variant
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("lazy", [False, True])
def test_multi_precision_is_the_float32_step_rounded(variant, stype, lazy):
    weight, grads = WEIGHT.astype("float16"), [grad.astype("float16") for grad in GRADS]
    stypes = stype, "row_sparse"
    got = trained(updater(variant, lazy_update=lazy, multi_precision=True), weight, grads, stypes)
    wide = [values.astype("float32") for values in (weight, *grads)]
    wanted = trained(updater(variant, lazy_update=lazy), wide[0], wide[1:], stypes)
    assert_array_equal(got, wanted.astype("float16"))


@every_variant
@pytest.mark.parametrize(("stype", "dtype"), [("default", "float32"), ("row_sparse", "float16")])
def test_a_lazy_step_allocates_only_for_its_rows(variant, stype, dtype):
    shape = (100_000, 2)
    weight = nd.ones(shape, dtype=dtype).tostype(stype)
    first, second = (
        nd.sparse.row_sparse_array((noise(2, 2, dtype=dtype), rows), shape=shape)
        for rows in ([5, 9], [7, 70_000])
    )
    update = updater(variant, lazy_update=True, multi_precision=True)
    update(0, first, weight)
    tracemalloc.start()
    try:
        update(0, second, weight)
        assert tracemalloc.get_traced_memory()[1] < 50_000
    finally:
        tracemalloc.stop()


@every_variant
def test_a_row_sparse_weight_stores_only_the_rows_that_it_has_met(variant):
    shape = (2**40, 2)
    weight = nd.sparse.row_sparse_array((noise(1, 2), [3]), shape=shape)
    update = updater(variant, lazy_update=variant == "sgld")
    for row in (2**39, 1, 3):
        update(0, nd.sparse.row_sparse_array((noise(1, 2), [row]), shape=shape), weight)
    assert weight.indices.asnumpy().tolist() == [1, 3, 2**39]


@pytest.mark.parametrize(
    ("variant", "width"), [*((variant, 67) for variant in VARIANTS), ("adam", 1), ("adam", 5000)]
)
def test_fused_kernels_agree_with_portable_ones_on_any_number_of_threads(variant, width):
    shape = (140_003 // width, width)
    weight, grads = (
        noise(*shape),
        [only_rows(noise(*shape, seed=i), slice(i, None, 2)) for i in (1, 2)],
    )
    for lazy in (False, True):
        results = []
        for tier, count in (("portable", 1), ("tuned", 1), ("tuned", 3)):
            with on_threads(count), on_device(tier):
                update = updater(variant, lazy_update=lazy)
                results.append(trained(update, weight, grads, ("default", "row_sparse")))
        assert_array_equal(results[1], results[2])
        # Where a gradient nearly cancels its decay, dividing by its size magnifies rounding.
        assert np.isclose(results[1], results[0], rtol=1e-4, atol=1e-5).mean() > 0.9999


@every_variant
def test_nan_in_a_gradient_shows_in_the_weight(variant, device):
    grad = noise(7, 3)
    grad[2, 1] = np.nan
    assert np.isnan(trained(updater(variant), noise(7, 3), [grad])[2, 1])


@every_variant
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_an_empty_weight_is_counted(variant, shape):
    update = updater(variant)
    for stype in ("default", "row_sparse"):
        update(0, array(noise(*shape), stype), array(noise(*shape)))
    assert update.optimizer.num_update == 2


@every_variant
def test_a_rate_of_zero_keeps_the_weight(variant):
    got = trained(updater(variant, learning_rate=0), WEIGHT, GRADS)
    assert np.array_equal(got, WEIGHT) == (variant != "adadelta")  # which has no rate


@every_variant
def test_a_refused_step_changes_nothing(variant):
    update, weight, grad = updater(variant), array(WEIGHT), array(GRADS[0])
    weight.attach_grad()
    update(0, grad, weight)
    before = weight.asnumpy().tobytes(), update.get_states(True)
    for index in (0, "new"):
        for bad, message in (
            (nd.ones((3, 7)), "shape"),
            (grad.astype("float64"), "dtype"),
            (GRADS[0], "NDArray"),
        ):
            with pytest.raises(mx.MXNetError, match=message):
                update(index, bad, weight)
        with autograd.record(), pytest.raises(mx.MXNetError, match="while recording"):
            update(index, grad, weight)
    assert (weight.asnumpy().tobytes(), update.get_states(True)) == before
    assert_array_equal(grad.asnumpy(), GRADS[0])


def test_a_step_writes_the_weights_own_memory_and_stales_saved_values():
    weight = nd.ones(3)
    weight.attach_grad()
    view = weight.detach()
    with autograd.record():
        loss = weight * weight
    mx.optimizer.SGD(learning_rate=0.5).update(0, weight, nd.ones(3), None)
    assert_array_equal(view.asnumpy(), [0.5] * 3)
    with pytest.raises(mx.MXNetError, match="written to after"):
        loss.backward()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 flushes")
def test_fused_momentum_decays_to_zero_and_not_to_a_subnormal():
    pytest.importorskip("numba")
    weight, momentum = nd.ones(40), nd.ones(40) * 1e-37
    with on_device("tuned"):
        for _ in range(30):
            nd.sgd_mom_update(weight, nd.zeros(40), momentum, lr=1, momentum=0.9, out=weight)
    assert not momentum.asnumpy().any()
    assert np.finfo(np.float32).tiny / 2 > 0  # other arithmetic on this thread is as it was


def test_lazy_decay_is_explained_once(caplog):
    update_operator._explain_lazy_decay.cache_clear()
    stypes = "default", "row_sparse"
    with caplog.at_level(logging.WARNING, "ndgrad"):
        trained(updater("adam", wd=0), WEIGHT, GRADS, stypes)
        trained(updater("adam", lazy_update=False), WEIGHT, GRADS, stypes)
        trained(updater("adam"), WEIGHT, GRADS)
        assert not caplog.records
        trained(updater("adam"), WEIGHT, GRADS, stypes)
    assert ["lazy_update=False" in message for message in caplog.messages] == [True]
