"""The array class: promotion, indexing, conversions and Python's protocols."""

import copy
import math
import operator
import pickle
import sys

import numpy as onp
import pytest
from numpy.testing import assert_array_equal

import ndgrad as mx
from ndgrad import autograd, nd, np, npx
from tests.numpy.cases import Draw
from tests.support.devices import on_device


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int32", "float16", "float16"),
        ("int64", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("uint8", "int8", "int32"),
        ("bool", "uint8", "uint8"),
        ("bool", "bool", "bool"),
        ("int32", 1.5, "float32"),
        ("uint8", 3, "uint8"),
        ("bool", 3, "int64"),
        ("float16", onp.float64(2), "float16"),
        ("float64", [0.1], "float64"),
        ("int32", [1], "int32"),
    ],
)
def test_promotion(left, right, result):
    x, y = np.ones(2, left), np.ones(2, right) if isinstance(right, str) else right
    assert (x * y).dtype == (y + x).dtype == np.result_type(left, right) == result
    assert_array_equal((x * y).asnumpy(), onp.ones(2) * onp.asarray(y))
    if isinstance(right, str):
        assert np.promote_types(left, right) == result


def test_the_default_dtype_is_float32():
    made = np.array([1]), np.arange(2), np.full(2, 1), np.empty(()), np.linspace(0, 1), np.eye(2)
    ids = np.ones(2, "int64")
    derived = ids / ids, ids.mean(), np.sqrt(ids), np.where(ids > 0, 1, 0), np.random.rand()
    assert {x.dtype for x in (*made, *derived)} == {onp.dtype("float32")}
    assert np.array(onp.ones(2)).dtype == "float64"
    assert np.array(onp.ones(2, "int16")).dtype == "int32"
    assert (np.empty_like(ids, shape=(3,)).dtype, np.empty_like(ids).shape) == ("int64", (2,))


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
    ],
)
def test_operators_in_all_three_forms(name, device):
    a, b = onp.array([[5, 2], [7, 1]]), onp.array([1, 3])
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    for left, right in ((np.array(a), np.array(b)), (a, np.array(b)), (np.array(a), [1, 3])):
        result = plain(left, right)
        assert type(result) is np.ndarray
        onp.testing.assert_allclose(result.asnumpy(), plain(a, b), 1e-6)
    onp.testing.assert_allclose(plain(2, np.array(b)).asnumpy(), plain(2, b), 1e-6)
    target = np.array(a, "float64" if name == "truediv" else None)
    result = in_place(target, np.array(b))
    assert result is target or name == "pow"
    assert_array_equal(result.asnumpy(), plain(a, b))


def test_out_is_cast_within_a_kind_and_left_alone_when_refused():
    wide, whole = np.zeros(2, "float64"), np.ones(2, "int32")
    assert np.add(np.ones(2), 1, out=wide) is wide and wide.tolist() == [2, 2]
    assert np.sum(np.ones((3, 2)), 0, out=wide) is wide and wide.tolist() == [3, 3]
    with pytest.raises(TypeError, match="out has dtype int32"):
        whole += 0.5
    with pytest.raises(ValueError, match="out has shape"):
        np.exp(np.ones(3), out=wide)
    assert whole.tolist() == [1, 1] and wide.tolist() == [3, 3]


def drawn_key(d, shape):
    parts, axis = [], 0
    while axis < len(shape) and d.pick(1, 1, 1, 0):
        size = shape[axis]
        mask = d.array(shape[axis : axis + d.pick(1, 2)], "bool")
        part = d.pick(
            *(0, -1, slice(None), slice(1, None), slice(None, None, -2), None, ..., True, mask),
            *(d.ids(size, d.pick((), (2,), (2, 1))), [0, 0], [], onp.array(False)),
        )
        axis += mask.ndim if part is mask else part is not None and part is not True
        parts.append(part)
    return (*parts, *d.pick((), (), (None,), (...,), (True,)))


@pytest.mark.parametrize("tier", ["portable", "strict"])
def test_reading_writing_and_gradients_by_any_key(tier):
    checked = 0
    for seed in range(400):
        d = Draw(seed)
        values = d.array(d.pick((), (3,), (0, 2), (2, 3), (2, 3, 2)), "float64")
        key = drawn_key(d, values.shape)
        with on_device(tier):
            ours = tuple(np.array(p) if isinstance(p, onp.ndarray) and d.flag() else p for p in key)
            x = np.array(values)
            try:
                wanted = values[key]
            except IndexError:
                with pytest.raises(IndexError):
                    x[ours]
                continue
            if not wanted.size and any(isinstance(p, list) or onp.ndim(p) for p in key):
                continue  # NumPy does not check the range of indices that select nothing
            x.attach_grad()
            with autograd.record():
                y = x[ours]
            y.backward()
            assert_array_equal(y.asnumpy(), wanted, f"{key}", strict=True)
            onp.add.at(counts := onp.zeros(values.shape), key, 1)
            assert_array_equal(x.grad.asnumpy(), counts, f"{key}")
            fill = d.pick(7, 2 * wanted, onp.full(d.within(wanted.shape), 5.0))
            values[key], x[ours] = fill, np.array(fill) if d.flag() else fill
            assert_array_equal(x.asnumpy(), values, f"{key}")
            checked += 1
    assert checked > 200


def test_contiguous_parts_are_views():
    x = np.zeros((2, 3))
    x[1][2] = 1
    x[0, 0][...] = 2
    x.reshape(-1)[1] = 3
    np.expand_dims(x, 0).squeeze()[1, 0] = 4
    assert x.tolist() == [[2, 3, 0], [4, 0, 1]]
    assert np.shares_memory(x, x[1]) and not np.shares_memory(x, x.flatten())


def test_conversions_share_memory_and_keep_the_gradient():
    x = nd.array([1, 2])
    x.attach_grad()
    view = x.as_np_ndarray()
    with autograd.record():
        total = (view * view).as_nd_ndarray().as_np_ndarray().sum()
    (last := total.as_nd_ndarray()).backward()
    assert (type(last), last.shape, total.shape) == (nd.NDArray, (1,), ())
    assert (type(view.grad), type(x.grad)) == (np.ndarray, nd.NDArray)
    view.grad *= 2
    view[0] = 5
    assert x.grad.asnumpy().tolist() == [4, 8] and x[0] == 5
    assert view.as_np_ndarray() is view and type(nd.array(view)) is nd.NDArray


def test_a_write_through_either_class_is_seen_by_the_tape():
    x = np.ones(2)
    x.attach_grad()
    with autograd.record():
        y = x * x
    x.as_nd_ndarray()[:] = 3
    with pytest.raises(mx.MXNetError, match="was written to"):
        y.backward()


def test_a_list_of_recorded_arrays_keeps_its_gradient():
    x = np.array(3.0)
    x.attach_grad()
    with autograd.record():
        y = np.array([[x, 1], [2 * x, x * x]]).sum()
    y.backward()
    assert (y.item(), x.grad.item()) == (19, 9)


def test_a_lone_number_acts_as_one():
    x, i = np.array(2.5), np.array(1, "int32")
    assert (float(x), int(x), f"{x:.2f}", x.item(), x.tolist()) == (2.5, 2, "2.50", 2.5, 2.5)
    assert ("ab"[i], np.arange(3)[i:].shape, np.zeros((i, 2)).shape) == ("b", (2,), (1, 2))
    assert (round(x), math.floor(x), np.ones((2, 3)).item(1, 2), np.arange(3).item(2)) == (
        2,
        2,
        1,
        2,
    )
    x[:] = 1
    x += x
    assert x == 2 and 2 in x and x != None  # noqa: E711
    for refused in (len, iter, operator.index):
        with pytest.raises(TypeError):
            refused(x)
    with pytest.raises(ValueError, match="use any"):
        bool(np.ones(2))
    assert np.sqrt(4) == 2 and not isinstance(np.add(1, 2), np.ndarray)


def test_printing():
    shown = [
        np.eye(2),
        np.ones(1, "int64"),
        np.array(1) > 0,
        np.zeros((0, 3)),
        np.ones(1, ctx=mx.cpu(1)),
    ]
    assert list(map(repr, shown)) == [
        "array([[1., 0.],\n       [0., 1.]])",
        "array([1], dtype=int64)",
        "array(True)",
        "array([], shape=(0, 3))",
        "array([1.], ctx=cpu(1))",
    ]
    assert (str(np.ones(2)), f"{np.array(1)}") == ("[1. 1.]", "1.0")


def test_methods_have_numpys_meaning():
    values = onp.random.default_rng(0).standard_normal((2, 1, 3))
    for name, *args in (
        *(("sum", 0, None, None, True), ("max", 2, None, True), ("any", 1), ("flatten",)),
        *(("transpose", 2, 0, 1), ("reshape", 3, 2), ("reshape", (-1,)), ("take", [5, 0])),
        *(("argmax",), ("squeeze",), ("round", 1), ("repeat", 2, 0), ("clip", 0, 1), ("std", 2)),
    ):
        got, wanted = (getattr(x, name)(*args) for x in (np.array(values), values))
        onp.testing.assert_allclose(got.asnumpy(), wanted, strict=True)
    (x := np.array(values)).sort()
    assert_array_equal(x.T.asnumpy(), onp.sort(values).T)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_copies_and_pickles_keep_the_class(shape):
    x = np.ones(shape, "int8")
    for y in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), x.as_in_ctx(mx.cpu(1)), x.copy()):
        assert (type(y), y.dtype, y.tolist()) == (np.ndarray, x.dtype, x.tolist())
        assert not np.shares_memory(x, y)


def test_operators_of_nd_give_these_arrays():
    x = np.array([[0, 2], [3, 0]])
    assert npx.nonzero(x).tolist() == [[0, 1], [1, 0]]
    assert npx.one_hot(x[0, 1], 3).tolist() == [0, 0, 1]
    assert type(npx.relu(x[0, 0])) is type(nd.ones(2) + x) is type(npx.softmax(x)) is np.ndarray
    assert npx.reshape(np.ones((2, 1, 6)), (-2, -3, -6, -1, 2)).shape == (2, 3, 2)
    assert npx.reshape(np.ones((2, 3, 4)), (-1, -2), reverse=True).shape == (6, 4)
    with pytest.raises(ValueError, match="must be positive"):
        npx.constraint_check(x > 0, "must be positive")


def test_a_result_has_the_shape_that_its_operator_declares():
    for _ in range(2):
        assert nd.softmax_cross_entropy(np.ones((2, 3)), np.ones(2)).shape == (1,)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_gradients_pass_through_lone_numbers(dtype, device):
    x = np.array(2, dtype)
    x.attach_grad()
    with autograd.record():
        y = 3 * (x * x / 4) ** 2
    y.backward()
    assert (x.grad.shape, x.grad.dtype, x.grad.item()) == ((), dtype, 6)


def test_financial_functions_say_where_they_went(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy_financial", None)
    with pytest.raises(mx.MXNetError, match="install numpy-financial"):
        np.npv(0.1, np.ones(2))


@pytest.mark.parametrize("size", [1 << 15, (1 << 18) + 5])
def test_large_masks(size, device):
    a, b = onp.random.default_rng(0).standard_normal((2, size)).astype("float32")
    a[3] = onp.nan
    x, y = np.array(a), np.array(b)
    x.attach_grad()
    y.attach_grad()
    with autograd.record():
        chosen = np.where(x > y, x, y) + np.where(x < 0.5, 2, y)
    chosen.backward(y)
    assert_array_equal(chosen.asnumpy(), onp.where(a > b, a, b) + onp.where(a < 0.5, 2, b))
    assert_array_equal(x.grad.asnumpy(), b * (a > b))
    assert_array_equal(y.grad.asnumpy(), b * ~(a > b) + b * ~(a < 0.5))
    assert np.nonzero(np.isnan(x))[0].tolist() == [3]
