"""Iterators over other iterators."""

import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad.io import NDArrayIter, PrefetchingIter, ResizeIter


def rows(batches):
    return [[x.asnumpy().tolist() for x in batch.data] for batch in batches]


def test_prefetching_joins_iterators_and_resets_at_any_point():
    both = PrefetchingIter([NDArrayIter(np.arange(3) * k, batch_size=2) for k in (1, 10)])
    next(both)
    for _ in range(2):
        both.reset()
        assert rows(both) == [[[0, 1], [0, 10]], [[2, 0], [20, 0]]]
        assert rows(both) == []


def test_prefetching_works_ahead_and_passes_errors_on():
    asked = threading.Event()

    class Failing(NDArrayIter):
        def next(self):
            asked.set()
            raise ZeroDivisionError

    batches = PrefetchingIter(Failing(np.ones(2)))
    assert asked.wait(10)
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_prefetching_refuses_iterators_of_different_lengths():
    with pytest.raises(mx.MXNetError, match="different numbers of rows"):
        list(PrefetchingIter([NDArrayIter(np.ones(n)) for n in (2, 3)]))


def test_resizing_may_go_on_from_the_last_pass():
    batches = ResizeIter(NDArrayIter(np.arange(3)), 2, reset_internal=False)
    first = rows(batches)
    batches.reset()
    assert first + rows(batches) == [[[0]], [[1]], [[2]], [[0]]]
