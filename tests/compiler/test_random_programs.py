"""Compiled programs give what eager ones give, both ways. NDGRAD_PROGRAMS asks for more of them."""

import os
import random

import numpy as np
import pytest

import ndgrad as mx
from tests.compiler.helpers import assert_close, hybridized, noise
from tests.compiler.programs import inputs_for, program
from tests.operator.cuda.conftest import card  # noqa: F401
from tests.support.devices import on_device
from tests.support.processes import run

SEEDS = range(*map(int, os.environ.get("NDGRAD_PROGRAMS", "16").split(":")))


def whole_step(function, seed):
    def step(*inputs):
        with mx.autograd.record():
            results = function(*inputs)
            # Some of the results, so that a pass may reach only a part of what was fused.
            chosen = results[: random.Random(seed).randint(1, 3)]
            heads = [(x * x).sum().astype("float64") for x in chosen]
            loss = sum(heads[1:], heads[0])
        loss.backward()
        return results

    return step


def outcome(step, seed):
    inputs, found = inputs_for(seed), []
    mx.random.seed(seed)
    for _ in range(2):
        found += step(*inputs)
        found += [x.grad.copy() for x in inputs if x.grad is not None]
        inputs = [x.detach() * 0.9 if x.grad is None else x for x in inputs]
    return found


def check(seed, *compilers):
    function = program(seed)
    expected = outcome(whole_step(function, seed), seed)
    for compiled in compilers:
        for got, want in zip(outcome(compiled(function), seed), expected, strict=True):
            assert (got.shape, got.dtype, got.stype) == (want.shape, want.dtype, want.stype)
            scale = 1 + np.abs(want.asnumpy()).max()
            np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), 1e-4, 1e-4 * scale)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_the_host(seed):
    check(seed, lambda f: whole_step(hybridized(f), seed), lambda f: mx.jit(whole_step(f, seed)))


@pytest.mark.parametrize("seed", SEEDS[:4] if "NDGRAD_PROGRAMS" not in os.environ else SEEDS)
def test_as_cuda(seed, card):  # noqa: F811
    check(seed, lambda f: whole_step(hybridized(f), seed), lambda f: mx.jit(whole_step(f, seed)))


def test_a_chain_is_one_launch_on_a_card(card):  # noqa: F811
    def gate(x, bias):
        return mx.nd.sigmoid(x + bias) * 2 * x.T

    for dtype in ("float16", "float32"):
        arrays = noise(5, 5, dtype=dtype), noise(5, seed=1, dtype=dtype)
        report = mx.jit(gate).explain(*arrays)
        assert ([line.calls for line in report.fused], report.apart) == ([1], [])
        assert_close(mx.jit(gate)(*arrays), gate(*arrays), 2e-3)


def test_on_portable_kernels_it_runs_unfused():
    with on_device("portable"):
        check(0, lambda f: whole_step(hybridized(f), 0), lambda f: mx.jit(whole_step(f, 0)))
        assert not mx.jit(lambda x: x * 2 + 1).explain(noise(3)).fused


def test_it_runs_where_numba_and_llvmlite_cannot_be_imported(pytestconfig):
    code = f"""
        import sys
        sys.modules["numba"] = sys.modules["llvmlite"] = None
        sys.path.insert(0, {str(pytestconfig.rootpath)!r})
        from tests.compiler.test_random_programs import test_on_the_host
        for seed in range(4):
            test_on_the_host(seed)
        print(mx.jit(lambda x: x * 2 + 1).explain(mx.nd.ones(100_000)).apart[0].reason)
    """
    assert run(code, PYTHONWARNINGS="error").stdout == "only portable kernels are in use\n"
