"""Elementwise operators against NumPy: edge cases, large arrays and sparse routes."""

import operator
import tracemalloc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.registry import FUNCTIONS

SPARSE = ("csr", "row_sparse")
LARGE = (3, 101, 1031)  # several blocks, none of them whole


def array(values, dtype=None, stype="default"):
    values = np.asarray(values, dtype)
    return nd.array(values, dtype=values.dtype).tostype(stype)


def noise(shape, seed=0, dtype="float32", density=1.0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape) * (rng.random(shape) < density)
    if density < 1:
        values[rng.random(shape[0]) < 0.4] = 0
    return values.astype(dtype)


def close(got, wanted, tolerance=1e-5):
    np.testing.assert_allclose(got.asnumpy(), wanted, tolerance, tolerance)


def gradients(function, *inputs, head=None):
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        y = function(*inputs)
    y.backward(head)
    return y, *(x.grad for x in inputs)


def peak_bytes(work):
    work()  # so that imports and compiles are not counted
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# Python operators


@pytest.mark.parametrize("number", [2, 2.0, np.float64(2), np.int8(2), np.float16(2)])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "mod", "pow", "lt", "ge", "eq"])
def test_numbers_on_either_side_take_the_dtype_of_the_array(name, number):
    apply, values = getattr(operator, name), np.float32([1, 2, 5])
    for got, wanted in (
        (apply(array(values), number), apply(values, 2)),
        (apply(number, array(values)), apply(2, values)),
    ):
        assert got.dtype == np.float32
        close(got, wanted)


def test_foreign_objects_are_unequal_and_cannot_be_operands():
    x = nd.ones(2)
    assert operator.eq(x, None) is False
    assert operator.ne(x, "text") is True
    assert {x: 1}[x] == 1
    for other in ([1, 1], np.ones(2)):
        for apply in (operator.eq, operator.add, operator.iadd, operator.lt):
            with pytest.raises(TypeError, match="NDArray or a number"):
                apply(x, other)
    with pytest.raises(mx.MXNetError, match="NDArray or a number"):
        np.ones(2) * x


def test_two_numbers_give_a_number():
    assert (nd.add(1, 2), nd.maximum(2, 3.5), nd.greater(2, 1), nd.left_shift(1, 4)) == (
        3,
        3.5,
        1,
        16,
    )


def test_matrix_product_operator():
    a, b = noise((2, 3)), noise((3, 4), 1)
    close(array(a) @ array(b), a @ b)


def test_names_in_exported_models():
    x = array([1.0, 4.0])
    close(FUNCTIONS["_RDivScalar"].call(x, scalar=2.0, is_int=False), [2, 0.5])
    close(FUNCTIONS["_rminus_scalar"].call(x, scalar=2), [1, -2])
    close(FUNCTIONS["_GreaterEqualScalar"].call(x, scalar=4), [0, 1])
    close(FUNCTIONS["_Plus"].call(x, x), [2, 8])
    close(FUNCTIONS["_Not_Equal"].call(x, x), [0, 0])


def test_explain_follows_the_number():
    x = array(np.eye(2), stype="csr")
    assert mx.operator.explain("add", x, 2).route == "fallback"
    assert mx.operator.explain("multiply", 2, x).stype == "csr"
    with pytest.warns(mx.StorageFallbackWarning, match="a_min=1.0, a_max=2.0"):
        nd.clip(x, 1, 2)


# Integers, bools and float16


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x / 0, "division by zero"),
        (lambda x: 1 / x, "division by zero"),
        (lambda x: x / x, "division by zero"),
        (lambda x: x**-1, "negative power"),
        (lambda x: 2**x, "negative power"),
        (lambda x: x + 300, "does not fit in int8"),
        (lambda x: x * float("nan"), "NaN"),
        (lambda x: x << -1, "negative count"),
        (lambda x: x.log(), "does not fit in int8"),
        (lambda x: x.astype("float32") << 1, "integer dtype"),
        (lambda x: x.astype("bool") + 1, "not bool"),
        (lambda x: 1 - x.astype("bool"), "not bool"),
        (lambda x: x.astype("bool") * 0.5, "bool array"),
        (lambda x: x.astype("bool") / True, "integer dtype"),
        (lambda x: x + x.astype("int32"), "one dtype"),
        (lambda x: x + array([1, 2], "int8"), "broadcast"),
        (lambda x: nd.elemwise_add(x, array([1], "int8")), "shapes differ"),
        (lambda x: nd.add_n(x, array([1], "int8")), "shapes differ"),
        (lambda x: nd.add_n(x, x, num_args=3), "num_args is 3"),
        (lambda x: x.clip(2, 1), "must not exceed"),
        (lambda x: x.clip(200, 300), "no int8 lies"),
        (lambda x: nd.smooth_l1(x.astype("float32"), 0), "other than 0"),
    ],
)
def test_what_has_no_answer_is_refused(call, message, device):
    with pytest.raises(mx.MXNetError, match=message):
        call(array([-3, 0, 7], "int8"))


def test_integer_arithmetic_is_exact(device):
    big = 2**62 + 1
    x = array([big, -big, -7], "int64")
    assert (x / 2).asnumpy().tolist() == [big // 2, -(big // 2), -3]
    assert (x % 4).asnumpy().tolist() == [1, 3, 1]
    assert (x % 0).asnumpy().tolist() == [0, 0, 0]
    assert (x == big).asnumpy().tolist() == [1, 0, 0]
    assert x.round().clip(-big + 1, 1e30).asnumpy().tolist() == [big, -big + 1, -7]


def test_integers_are_compared_with_the_number_as_written(device):
    x = array([2, 3, 255], "uint8")
    close(x < 2.5, [1, 0, 0])
    close(x == 2.5, [0, 0, 0])
    close(x > -1, [1, 1, 1])
    close(x >= 256, [0, 0, 0])


def test_shifts_keep_the_sign_and_may_pass_the_width(device):
    x, counts = array([[5], [-5]], "int32"), array([0, 1, 32, 99], "int32")
    close(x << counts, [[5, 10, 0, 0], [-5, -10, 0, 0]])
    close(x >> counts, [[5, 2, 0, 0], [-5, -3, -1, -1]])


def test_a_number_beyond_float16_still_scales_it(device):
    y = array([2.0**-10], "float16") * 2.0**17
    assert (y.dtype, float(y)) == (np.float16, 128)


def test_rounding_near_halves_and_at_large_numbers(device):
    below = np.nextafter(np.float32(0.5), np.float32(0))
    x = array([below, -below, 2**23 + 1, 2.5, -2.5, 3.5], "float32")
    close(x.round(), [0, 0, 2**23 + 1, 3, -3, 4], 0)
    close(x.rint(), [0, 0, 2**23 + 1, 2, -3, 3], 0)


def test_classifying_floats(device):
    x = array([np.nan, -np.inf, 1], "float32")
    close(nd.contrib.isnan(x), [1, 0, 0])
    close(nd.contrib.isinf(x), [0, 1, 0])
    close(nd.contrib.isfinite(x), [0, 0, 1])


def test_mixed_precision_casts_leave_integers_alone():
    half, single, whole = (array([1], dtype) for dtype in ("float16", "float32", "int32"))
    assert nd.amp_cast(whole, "float16").dtype == np.int32
    assert [x.dtype for x in nd.amp_multicast(half, single)] == [np.float32] * 2
    assert [x.dtype for x in nd.amp_multicast(half, single, cast_narrow=True)] == [np.float16] * 2


def test_where_keeps_nan_out_of_the_gradient(device):
    _, gradient = gradients(lambda x: nd.where(x > 0, x, nd.ones(2)).sqrt(), array([4, -1], "f"))
    close(gradient, [0.25, 0])


# Updates in place


@pytest.mark.parametrize("shape", [(4, 3), (700, 301)])
def test_an_update_reads_overlapping_operands_first(shape):
    values = noise(shape)
    x = array(values)
    x -= x[0]
    close(x, values - values[0])
    x = array(values)
    tail = x[1:]
    tail += x[:-1]
    close(x[1:], values[1:] + values[:-1])


def test_a_refused_update_changes_nothing():
    x = array([4, 6], "int32")
    for other in (array([2, 0], "int32"), array([[1, 1]], "int32"), array([1, 1], "int8")):
        with pytest.raises(mx.MXNetError):
            x /= other
    close(x, [4, 6])


def test_an_update_with_a_recorded_operand_is_refused():
    x, total = nd.ones(2), nd.zeros(2)
    x.attach_grad()
    with autograd.record(), pytest.raises(mx.MXNetError, match="in place"):
        total += x * 2


@pytest.mark.parametrize("stype", SPARSE)
def test_sparse_updates_reach_every_alias(stype, device):
    a, b = noise((6, 4), 1, density=0.5), noise((6, 4), 2, density=0.5)
    x, dense = array(a, stype=stype), array(a)
    alias = x.detach()
    x *= 2
    x -= array(b, stype=stype)
    x /= array([1, 2, 4, 8], "float32")
    assert alias.stype == stype
    close(alias, (2 * a - b) / [1, 2, 4, 8])
    dense -= array(b, stype=stype)
    dense *= array(b, stype=stype)
    close(dense, (a - b) * b)


# Large arrays


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [LARGE, (101, 1), (1031,), (3, 1, 1)])
def test_large_broadcasts_both_ways(shape, dtype):
    a, b = noise(LARGE, 1, dtype), np.abs(noise(shape, 2, dtype)) + 1
    y, for_a, _ = gradients(lambda a, b: 1 - a * b / (b + 2), array(a), array(b))
    tolerance = 10 * np.finfo(dtype).eps
    close(y, 1 - a * b / (b + 2.0), tolerance)
    close(for_a, np.broadcast_to(-b / (b + 2.0), LARGE), tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "value", "slope"),
    [
        (nd.relu, lambda x: np.maximum(x, 0), lambda x: np.sign(np.maximum(x, 0))),
        (nd.sigmoid, lambda x: (1 + np.tanh(x / 2)) / 2, lambda x: 0.25 / np.cosh(x / 2) ** 2),
        (nd.tanh, np.tanh, lambda x: np.cosh(x) ** -2),
    ],
)
def test_fused_activations(function, value, slope, dtype):
    x, head = noise(LARGE, 1, dtype) * 4, noise(LARGE, 2, dtype)
    x.flat[:4] = np.nan, 200, -200, 0
    y, gradient = gradients(function, array(x), head=array(head))
    tolerance = 20 * np.finfo(dtype).eps
    close(y, value(x.astype(float)), tolerance)
    close(gradient, head * slope(x.astype(float)), tolerance)


def test_large_updates_and_gradients_make_no_temporary():
    a, b = array(noise((1000, 1000))), array(noise((1000, 1000), 1))
    assert peak_bytes(lambda: operator.iadd(a, b)) < 400_000
    a.attach_grad()
    b.attach_grad()
    with autograd.record():
        y = (a * b).sum(axis=1)
    assert peak_bytes(lambda: y.backward(retain_graph=True)) < 400_000
    close(a.grad, b.asnumpy())


# Sparse arrays


@pytest.mark.parametrize("left", SPARSE)
@pytest.mark.parametrize("right", SPARSE)
def test_random_sparse_pairs(left, right, device):
    rng = np.random.default_rng(0)
    for seed in range(12):
        shape = tuple(rng.integers(1, 6, 2))
        a, b = (noise(shape, 2 * seed + i, density=rng.choice([0, 0.3, 0.9])) for i in range(2))
        x, y = array(a, stype=left), array(b, stype=right)
        for got, wanted in (
            (x - y, a - b),
            (x * y, a * b),
            (nd.maximum(x, y), np.maximum(a, b)),
            (x > y, a > b),
            (nd.add_n(x, y, x), 2 * a + b),
            (nd.where(y, x, y * 2), np.where(b, a, 0)),
        ):
            assert got.stype == (left if left == right else "csr")
            got.check_format()
            close(got, wanted)


def test_large_csr_pairs():
    a, b = (noise((1001, 403), seed, density=0.3) for seed in (1, 2))
    x, y = array(a, stype="csr"), array(b, stype="csr")
    for got, wanted in ((x - y, a - b), (x * y, a * b)):
        got.check_format()
        close(got, wanted, 0)
        assert got.data.size == np.count_nonzero(wanted)


def test_csr_arrays_with_more_positions_than_int64_counts():
    shape, last = (4, 2**62), 2**62 - 1
    a = nd.sparse.csr_matrix(([1.0, 2.0], [5, last], [0, 1, 1, 1, 2]), shape=shape)
    b = nd.sparse.csr_matrix(([3.0, 4.0], [0, last], [0, 0, 0, 0, 2]), shape=shape)
    assert (a + b).indices.asnumpy().tolist() == [5, 0, last]
    close((a + b).data, [1, 3, 6])
    close((a * b).data, [8])


@pytest.mark.parametrize("stype", SPARSE)
def test_a_step_on_a_huge_sparse_array_follows_its_entries(stype):
    if stype == "csr":
        x = nd.sparse.csr_matrix(([3.0, -4.0], [1, 10**9], [0, 1, 2]), shape=(2, 10**10))
        scale = array([[2], [2]], "float32")
    else:
        x = nd.sparse.row_sparse_array(([[3.0, -4.0]], [10**9]), shape=(10**10, 2))
        scale = array([2, 2], "float32")

    def step():
        y, for_x, for_scale = gradients(
            lambda x, w: (0.5 * (x * w) ** 2 + abs(x) + x.relu() * x).sum(), x, scale
        )
        close(y, [50 + 7 + 9])
        assert for_x.stype == stype
        close(for_x.data.reshape(-1), [12 + 1 + 6, -16 - 1])
        close(for_scale.reshape(-1), [18, 32])

    assert peak_bytes(step) < 1_000_000


def test_a_gradient_that_is_dense_by_nature_obeys_the_fallback_limit():
    x = nd.sparse.row_sparse_array(([[1.0]], [3]), shape=(10**12, 1))
    with pytest.raises(mx.MXNetError, match="over the limit"):
        gradients(lambda x: x.tanh().sum(), x)


def test_a_row_sparse_gradient_stays_sparse_through_dense_operators():
    values, rows = noise((6, 3)), noise((6, 3), 1, density=0.9)
    x, bias = array(values), nd.ones(3)
    x.attach_grad(stype="row_sparse")
    bias.attach_grad()
    with autograd.record():
        y = (x * 2 + bias).tanh()
    head = array(rows, stype="row_sparse")
    y.backward(head)
    wanted = rows / np.cosh(2 * values + 1) ** 2
    close(x.grad.indices, head.indices.asnumpy())
    close(x.grad, 2 * wanted)
    close(bias.grad, wanted.sum(0))


def test_float_remainders_are_exact(device):
    a, b = np.array([1e20, -1e20, 5, -5, 7.5, 6]), np.array([3, 3, np.inf, np.inf, -2, -3])
    got = nd.array(a, dtype="float64") % nd.array(b, dtype="float64")
    np.testing.assert_array_equal(got.asnumpy(), a % b)
