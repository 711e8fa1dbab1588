"""What the recorded MXNet calls leave out of the operators that rearrange entries."""

import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.operator.registry import FUNCTIONS


@pytest.mark.parametrize("shape", [(33, 65), (2, 31, 97), (9, 8, 3, 11)])
def test_every_transposition_follows_numpy(device, shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    for order in itertools.permutations(range(len(shape))):
        got = nd.array(values).transpose(order).asnumpy()
        np.testing.assert_array_equal(got, values.transpose(order), strict=True)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_any_axis_may_be_padded(device, mode):
    values, widths = np.arange(24, dtype=np.int32).reshape(2, 3, 4), ((1, 0), (0, 2), (3, 1))
    wanted = np.pad(values, widths, mode, **({"constant_values": 7} if mode == "constant" else {}))
    got = nd.array(values, dtype="int32").pad(mode, widths, 7)
    np.testing.assert_array_equal(got.asnumpy(), wanted, strict=True)


def test_flat_positions_and_coordinates_follow_numpy(device):
    shape, positions = (3, 2**20, 2**21), np.array([[0, 5], [2**41 + 7, 3 * 2**41 - 1]])
    coordinates = nd.unravel_index(nd.array(positions, dtype="int64"), shape)
    np.testing.assert_array_equal(coordinates.asnumpy(), np.unravel_index(positions, shape))
    again = nd.ravel_multi_index(coordinates, (-1, *shape[1:]))
    np.testing.assert_array_equal(again.asnumpy(), positions)


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        (lambda x: nd.contrib.arange_like(x, repeat=2), [[0, 0], [1, 1], [2, 2]]),
        (lambda x: nd.contrib.arange_like(x, 1, 2, axis=0), [1, 3, 5]),
        (lambda x: nd.contrib.index_array(x[:1], (1, 0)), [[[0, 0], [1, 0]]]),
        (lambda x: nd.contrib.boolean_mask(x, nd.array([1, 0, 2])), [[0, 1], [4, 5]]),
        (lambda x: nd.contrib.boolean_mask(x, nd.zeros(3)), []),
        (lambda x: nd.contrib.index_copy(x, nd.array([2]), x[:1]), [[0, 1], [2, 3], [0, 1]]),
        (lambda x: nd.onehot_encode(x[0], nd.ones((2, 2))), [[1, 0], [0, 1]]),
        (lambda x: nd.Reshape(x, target_shape=(2, 0)), [[0, 1, 2], [3, 4, 5]]),
        (lambda x: FUNCTIONS["_split_v2"].call(x, indices=[0, 2], axis=0)[1], [[4, 5]]),
        (lambda x: nd.SequenceReverse(x, nd.array([0, 2]), True), [[0, 3], [2, 1], [4, 5]]),
        (lambda x: nd.arange(2**60, 2**60 + 2, dtype="int64"), [2**60, 2**60 + 1]),
        (lambda x: nd.arange(2, 1, -0.5, dtype="float16"), [2, 1.5]),
        (lambda x: nd.arange(3, 1), []),
    ],
)
def test_small_results(device, call, wanted):
    assert call(nd.arange(6).reshape(3, 2)).asnumpy().tolist() == wanted


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.reshape(4), "reshape: cannot"),
        (lambda x: x.reshape(0, -1, -1), "reshape: cannot"),
        (lambda x: x.reshape(0, 0, 0), "code 0 does not apply"),
        (lambda x: x.reshape(-4, 2), "reshape: cannot"),
        (lambda x: x.reshape(-5), "code -5"),
        (lambda x: x.reshape(6, shape=6), "given twice"),
        (lambda x: x.reshape_like(x, 3), "axis 3 is out of range"),
        (lambda x: x.squeeze(0), "does not have size 1"),
        (lambda x: x.transpose((0, 0)), "twice"),
        (lambda x: x.transpose((0,)), "every axis"),
        (lambda x: x.slice((0, 0), (1,)), "equally long"),
        (lambda x: x.slice_axis(0, 0, 4), "out of range"),
        (lambda x: x.slice_like(x.T), "does not fit"),
        (lambda x: nd.concat(x, x.T), "differ outside axis 1"),
        (lambda x: nd.concat(x, x.astype("int32")), "one dtype"),
        (lambda x: nd.concat([x, x]), "must be an NDArray"),
        (lambda x: nd.stack(x, x.T), "differ"),
        (lambda x: x.split(2, 0), "equal parts"),
        (lambda x: x.split(1, 0, True), "size 1"),
        (lambda x: x.split_v2((2, 1)), "must rise"),
        (lambda x: x.broadcast_to((3, 4)), "cannot broadcast"),
        (lambda x: x.broadcast_to((2,)), "cannot broadcast"),
        (lambda x: x.pad("constant", (1, 1)), "two numbers for each axis"),
        (lambda x: x.pad("constant", (0, 0, -1, 0)), "at least 0"),
        (lambda x: x.pad("reflect", (0, 0, 2, 0)), "too short"),
        (lambda x: x.astype("uint8").pad("constant", (0, 0, 1, 0), 300), "out of bounds"),
        (lambda x: x.depth_to_space(2), "four axes"),
        (lambda x: nd.gather_nd(x, nd.array([[3]])), "out of range"),
        (lambda x: nd.scatter_nd(x, nd.array([[0, 1]]), (4, 2)), "data must have shape"),
        (lambda x: nd.SequenceLast(x, nd.array([0, 1]), True), "from 1 to 3"),
        (lambda x: nd.SequenceMask(x, nd.array([0, 1])), "given together"),
        (lambda x: nd.ravel_multi_index(nd.ones((2, 1)), (2, 2**24)), "exactly"),
        (lambda x: nd.arange(0, 1, 0), "not be zero"),
        (lambda x: nd.arange(np.inf), "finite"),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(nd.ones((3, 2)))


@pytest.mark.parametrize(
    ("shape", "codes", "expected"),
    [((0, 3, 4), (0, -1), (0, 12)), ((0, 6), (0, -1, 2), (0, 3, 2)), ((0, 3, 4), (-3, -1), (0, 4))],
)
def test_a_size_is_inferred_beside_an_empty_axis_that_is_kept(shape, codes, expected):
    assert nd.zeros(shape).reshape(codes).shape == expected


def test_arange_like_writes_out_on_the_device_that_was_asked_for():
    out = nd.zeros(2, mx.cpu(1))
    assert nd.contrib.arange_like(nd.ones(2), ctx=mx.cpu(1), out=out) is out
    assert out.asnumpy().tolist() == [0, 1]
