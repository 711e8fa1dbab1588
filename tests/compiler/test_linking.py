"""Machine code is shared between batch sizes, and unloaded once nothing needs it."""

import gc
import weakref

import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.compiler import deferral
from tests.compiler.helpers import assert_close, is_all_fused, noise

machine_code = pytest.importorskip("ndgrad.compiler.cpu.machine_code")


def picked(x, labels):
    return nd.pick(x * 2, labels) + 1


def test_batch_sizes_share_a_kernel_that_gathers():
    compiled, kernels = mx.jit(picked), []
    for rows in (19, 21, 35):
        x, labels = noise(rows, 5), nd.arange(rows) % 5
        assert is_all_fused(compiled, x, labels)
        assert_close(compiled(x, labels), picked(x, labels))
        kernels.append(len(machine_code._linker().addresses))
    assert kernels[0] == kernels[1] == kernels[2]


def test_a_full_linker_lives_only_as_long_as_its_functions(monkeypatch):
    monkeypatch.setattr(machine_code, "_MOST_LOADED", 0)
    monkeypatch.setattr(deferral, "_memory", deferral._Memory())
    x, first = noise(7), mx.jit(lambda x: nd.relu(x + 1))
    first(x)
    linker = weakref.ref(machine_code._linker())
    mx.jit(lambda x: nd.abs(x + 1))(x)
    deferral._memory = deferral._Memory()
    gc.collect()
    assert linker() not in (None, machine_code._linker())
    assert_close(first(x), nd.relu(x + 1))
    del first
    gc.collect()
    assert linker() is None
