"""What an NDArray is to Python, to NumPy and to other libraries."""

import copy
import operator
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.registry import FUNCTIONS, OPERATORS

DTYPES = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]
STYPES = ["default", "csr", "row_sparse"]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]


def test_the_dtype_is_float32_unless_told():
    assert nd.array(np.arange(3)).dtype == nd.array([True]).dtype == np.float32
    assert nd.array(nd.ones(1, dtype="int8")).dtype == np.int8
    with pytest.warns(UserWarning, match="int64"):
        nd.array(np.array([2**24 + 1]))


@pytest.mark.parametrize("source", [None, "1", [[1], [1, 2]], [1j], np.ones(1, complex), {1: 2}])
def test_what_is_not_numbers_is_refused(source):
    with pytest.raises(mx.MXNetError, match="array"):
        nd.array(source)


def test_one_entry_acts_as_a_number(device):
    x = nd.array([[2.75]])
    assert (float(x), int(x), bool(x), f"{x:.1f}", x.asscalar()) == (2.75, 2, True, "2.8", 2.75)
    assert f"{x}" == str(x) == f"\n[[2.75]]\n<NDArray 1x1 @{device}>"
    for convert in (float, int, bool, "{:.1f}".format):
        with pytest.raises(mx.MXNetError, match=r"\(2,\)"):
            convert(nd.ones(2))


@pytest.mark.parametrize("scalar", [2, 2.0, np.float64(2), np.float16(2), np.int64(2)], ids=repr)
@pytest.mark.parametrize("function", [*ARITHMETIC, operator.mod, *COMPARISONS])
def test_scalars_on_either_side_take_the_arrays_dtype(function, scalar):
    values = np.array([1, 2, 3], np.float32)
    x = nd.array(values)
    pairs = (function(x, scalar), function(values, 2)), (function(scalar, x), function(2, values))
    for got, wanted in pairs:
        assert (type(got), got.dtype) == (nd.NDArray, np.float32)
        np.testing.assert_allclose(got.asnumpy(), wanted, rtol=1e-6)


@pytest.mark.parametrize("function", [*ARITHMETIC, operator.matmul, operator.lt, operator.eq])
def test_a_numpy_array_on_either_side_is_refused(function):
    x, values = nd.ones((2, 2)), np.ones((2, 2), np.float32)
    for operands in ((x, values), (values, x)):
        with pytest.raises(TypeError):
            function(*operands)


def test_numpy_gets_a_copy(device):
    x = nd.array([[1, 2], [3, 4]])
    for values in (np.asarray(x), np.array(x), x.asnumpy()):
        assert (values.dtype, values.tolist()) == (np.float32, [[1, 2], [3, 4]])
        values[:] = 0
    assert np.asarray(x, np.int64).dtype == np.int64
    assert nd.array([x, x]).shape == (2, 2, 2)
    with pytest.raises(ValueError, match="copied"):
        np.asarray(x, copy=False)


@pytest.mark.skipif(
    not np.from_dlpack(np.ones(1)).flags.writeable, reason="this NumPy imports DLPack read-only"
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_and_from_numpy_share_memory(dtype):
    values = np.zeros((2, 3), dtype)
    first = nd.from_numpy(values)
    sharers = first, nd.from_dlpack(values), nd.from_dlpack(first.to_dlpack_for_read())
    apart = nd.from_numpy(values, zero_copy=False)
    np.from_dlpack(first)[1, 2] = 1
    assert [(x.dtype, int(x[1, 2])) for x in sharers] == [(values.dtype, 1)] * 3
    assert int(apart[1, 2]) == 0
    sharers[1][0] = 1
    assert values[0].all()


def test_memory_that_cannot_be_shared_or_written_is_refused():
    for values in (np.ones((2, 3)).T, np.ones(2, complex), np.ones(2, ">f4"), [1.0]):
        for share in (nd.from_numpy, nd.from_dlpack):
            with pytest.raises(mx.MXNetError):
                share(values)
    frozen = nd.from_numpy(np.frombuffer(bytes(8), np.float32))
    assert (frozen.writable, frozen.copy().writable) == (False, True)
    with pytest.raises(mx.MXNetError, match="read-only"):
        frozen += 1
    with pytest.raises(mx.MXNetError, match="dense"):
        np.from_dlpack(nd.ones((1, 1)).tostype("csr"))


def test_bytes_in_the_other_order_can_be_copied():
    assert nd.from_numpy(np.array([1, 2], ">f4"), zero_copy=False).asnumpy().tolist() == [1, 2]


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_clones_are_equal_and_independent(device, clone, stype):
    x = nd.array([[0, 0], [3, 4]], dtype="float64").tostype(stype)
    x.attach_grad()
    twin = clone(x)
    assert (twin.stype, twin.dtype, twin.context, twin.grad) == (stype, np.float64, device, None)
    twin *= 2
    assert (twin.asnumpy()[1].tolist(), x.asnumpy()[1].tolist()) == ([6, 8], [3, 4])


def test_copyto_keeps_the_targets_dtype_and_storage():
    target = nd.sparse.zeros("csr", (1, 2), dtype="int32")
    assert nd.array([[0, 2.5]]).copyto(target) is target
    assert (target.dtype, target.data.asnumpy().tolist()) == (np.int32, [2])
    with pytest.raises(mx.MXNetError, match=r"\(2,\) and \(1, 2\)"):
        nd.ones(2).copyto(target)


def test_a_writable_capsule_counts_as_a_write():
    x = nd.ones(2)
    x.attach_grad()
    with autograd.record():
        y = x * x
    x.to_dlpack_for_write()
    with pytest.raises(mx.MXNetError, match="mul"):
        y.backward()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.to_dlpack_for_read([1]), "needs an NDArray"),
        (lambda: nd.to_dlpack_for_write([1]), "needs an NDArray"),
        (lambda: nd.onehot_encode(nd.ones(1), None), "out must be an NDArray"),
        (lambda: -nd.ones(1, dtype=bool), "needs numbers, not bool"),
        (lambda: nd.where(nd.ones(2), nd.ones((3, 2)), nd.ones((3, 2))), "cannot be broadcast"),
    ],
)
def test_a_wrong_operand_is_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_an_operator_that_is_documented_as_dense_only_has_no_sparse_route():
    public = [function for name, function in FUNCTIONS.items() if not name.startswith("_")]
    dense = [each for each in public if "Storage types: dense only." in str(each.call.__doc__)]
    assert len(dense) > 100
    for function in dense:
        stypes = {stype for route in OPERATORS[function.operator].routes for stype in route.stypes}
        assert stypes <= {"default"}, function.call.__name__


def test_a_negative_seed_in_a_random_state_counts_as_it_does_for_seed():
    before = mx.random.get_state()
    mx.random.seed(-1)
    expected = mx.random.get_state()
    mx.random.set_state(expected | {"seed": -1})
    restored = mx.random.get_state()["seed"]
    mx.random.set_state(before)
    assert restored == expected["seed"]


@pytest.mark.parametrize("position", [-1, 625, 2**31 - 1])
def test_a_random_state_whose_position_is_out_of_range_is_refused(position):
    state = mx.random.get_state()
    state["numpy"]["state"]["pos"] = position
    with pytest.raises(mx.MXNetError, match=r"damaged.*position"):
        mx.random.set_state(state)
