"""Reading and writing dense arrays by index, against NumPy."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd


def random_key(rng, shape):
    """Any mix of integers, slices, index arrays, masks, new axes and an ellipsis."""
    parts = []
    for size in shape:
        start, stop = (rng.choice([None, *range(-size - 1, size + 2)]) for _ in range(2))
        choices = [
            int(rng.integers(-size, size)),
            slice(None),
            slice(start, stop, rng.choice([None, 1, 2, -1, -3])),
            rng.integers(-size, size, 2).tolist(),
            rng.integers(-size, size, (3, 1)),
            rng.permutation(size) < 2,
        ]
        parts.append(choices[rng.integers(len(choices))])
    first, last = sorted(rng.integers(len(parts) + 1, size=2))
    if rng.random() < 0.4:
        parts[first:last] = [...]
    if rng.random() < 0.3:
        parts.insert(rng.integers(len(parts) + 1), None)
    return tuple(parts) if len(parts) > 1 else parts[0]


def random_cases(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        values = rng.standard_normal(rng.integers(2, 5, rng.integers(1, 5)))
        yield rng, values, random_key(rng, values.shape)


def array(values):
    return nd.array(values, dtype=values.dtype)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_reading_and_its_gradient_follow_numpy(device, stype):
    for rng, values, key in random_cases(200):
        x = array(values)
        x.attach_grad(stype=stype)
        with autograd.record():
            y = x[key]
        np.testing.assert_array_equal(y.asnumpy(), np.atleast_1d(values[key]), strict=True)
        head, wanted = rng.standard_normal(np.shape(values[key])), np.zeros_like(values)
        np.add.at(wanted, key, head)
        y.backward(array(head))
        np.testing.assert_allclose(x.grad.asnumpy(), wanted, atol=1e-12)


def test_writing_follows_numpy(device):
    for rng, values, key in random_cases(300):
        shape = np.shape(values[key])
        # Where an index repeats, every write to the entry carries the same value.
        full = np.asarray(rng.standard_normal(values.shape)[key])
        for given in (2.5, full, array(full), np.full(shape[-1:], 7), array(full[None])):
            x, wanted = array(values), values.copy()
            x[key] = given
            wanted[key] = full if isinstance(given, nd.NDArray) else given
            np.testing.assert_array_equal(x.asnumpy(), wanted)


@pytest.mark.parametrize(
    ("derive", "is_view"),
    [
        (lambda x: x[-1], True),
        (lambda x: x[1:], True),
        (lambda x: x[1, 1:3], True),
        (lambda x: x[1][2], True),
        (lambda x: x[None, ...], True),
        (lambda x: next(iter(x)), True),
        (lambda x: x.reshape(0, -4, 2, -1), True),
        (lambda x: x.expand_dims(0, inplace=True).squeeze(inplace=True), True),
        (lambda x: x.flatten(inplace=True), True),
        (lambda x: x[:, 1], False),
        (lambda x: x[[1]], False),
        (lambda x: x.flatten(), False),
        (lambda x: nd.reshape(x, -1), False),
        (lambda x: x.slice_axis(0, 0, 1), False),
        (lambda x: x.split(3, 0)[0], False),
        (lambda x: x.transpose((0, 1)), False),
    ],
)
def test_views_write_through_and_copies_do_not(device, derive, is_view):
    x = nd.zeros((3, 4))
    derive(x)[:] = 1
    assert x.asnumpy().any() == is_view


def test_overlapping_assignment_reads_before_it_writes(device):
    x = nd.arange(5)
    x[1:] = x[:-1]
    assert x.asnumpy().tolist() == [0, 0, 1, 2, 3]
    x[[4, 3, 2, 1, 0]] = x
    assert x.asnumpy().tolist() == [3, 2, 1, 0, 0]


def test_slice_assign(device):
    x = nd.zeros((2, 3))
    assert x.slice_assign(nd.ones((2, 2)), (None, 0), (None, 3), (1, 2)) is x
    x.slice_assign_scalar(5, (1, 1), (2, 2), ())
    assert x.asnumpy().tolist() == [[1, 0, 1], [1, 5, 1]]


@pytest.mark.parametrize(
    ("make_key", "kind"),
    [
        (lambda: 3, IndexError),
        (lambda: -4, IndexError),
        (lambda: 10**30, IndexError),
        (lambda: (0, 2), IndexError),
        (lambda: (0, 0, 0), IndexError),
        (lambda: (..., ...), IndexError),
        (lambda: [0, 3], IndexError),
        (lambda: ([0, 1], [0, 1, 0]), IndexError),
        (lambda: ([0], [-3]), IndexError),
        (lambda: nd.array([0, np.nan]), IndexError),
        (lambda: nd.array([1e30]), IndexError),
        (lambda: np.array([2**64 - 1], np.uint64), IndexError),
        (lambda: [True, False], IndexError),
        (lambda: slice(None, None, 0), ValueError),
        (lambda: slice(0.5, 2), TypeError),
        (lambda: 1.0, TypeError),
        (lambda: ["a"], TypeError),
    ],
)
def test_a_bad_index_is_refused(device, make_key, kind):
    x = nd.ones((3, 2))
    for attempt in (lambda: x[make_key()], lambda: x.__setitem__(make_key(), 5)):
        with pytest.raises(kind) as caught:
            attempt()
        assert isinstance(caught.value, mx.MXNetError)
    assert (x.asnumpy() == 1).all()


@pytest.mark.parametrize(
    ("key", "value"),
    [(0, [1, 2, 3]), ([0, 1], np.ones((3, 2))), ([0, 5], 1), (0, "a"), (0, None), (0, 1j)],
)
def test_a_refused_write_leaves_values_and_history_alone(key, value):
    x = nd.ones((3, 2))
    x.attach_grad()
    with autograd.record():
        y = x * x
    for target in (x, y):
        with pytest.raises(mx.MXNetError, match="setitem"):
            target[key] = value
    y.backward()
    assert (x.grad.asnumpy() == 2).all()


@pytest.mark.parametrize("key", [0, slice(None), [1], (0, 1)])
def test_a_write_that_involves_a_recorded_array_is_refused(key):
    x, plain = nd.ones((2, 2)), nd.zeros((2, 2))
    x.attach_grad()
    with autograd.record():
        for target, value in ((x, 0), (x[:], 0), (plain, x[key])):
            with pytest.raises(mx.MXNetError, match="while recording"):
                target[key] = value
    assert (x.asnumpy() == 1).all() and not plain.asnumpy().any()


def test_the_gradient_uses_the_indices_as_they_were_read():
    x, ids = nd.ones(3), nd.array([2, 2], dtype="int64")
    x.attach_grad()
    with autograd.record():
        y = x[ids]
    ids[:] = 0
    y.backward()
    assert x.grad.asnumpy().tolist() == [0, 0, 2]


def test_row_reads_add_up_with_other_uses(device):
    x = nd.arange(3)
    x.attach_grad()
    with autograd.record():
        total = sum(step * t for t, step in enumerate(x)) + x * x + x[-1]
    total.backward()
    assert x.grad.asnumpy().tolist() == [0, 5, 13]
